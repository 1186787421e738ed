// Where each tensor of a graph is in the ONNX file. hone's images are NHWC and ONNX's layers want NCHW, so a tensor
// stays in the order of axes that it was made in, and is transposed only for a reader that needs another.
#pragma once

#include "src/model/graph/graph.h"
#include "src/quantize/onnx/sizes.h"

namespace hone::quantize {

struct Activations {
  DType dtype = DType::kUInt8;
  std::map<TensorId, Quantization> scales;  // Of the tensors that are rounded.
  bool dynamic = false;                     // Integer layers round their own inputs when the model runs.
};

// Axis i of the file's tensor is axis order[i] of the graph's.
struct OnnxValue {
  std::string name;
  Shape order;
};

class OnnxValues {
 public:
  // The arguments must outlive it.
  OnnxValues(OnnxWriter& writer, const Graph& graph, const Activations& activations)
      : writer_(writer), sizes_(writer), graph_(graph), activations_(activations) {}

  OnnxSizes& sizes() { return sizes_; }

  // Readers get it through QuantizeLinear and DequantizeLinear, if it has a scale and is not `already_rounded`.
  void Define(TensorId id, OnnxValue value, bool already_rounded = false);
  // The order that costs nothing.
  Shape OrderOf(TensorId id) const;
  // An `order` with more axes than the tensor puts axes of size 1 in front first, as broadcasting does.
  std::string Read(TensorId id, const Shape& order);
  std::string Read(TensorId id) { return Read(id, Iota(graph_.type(id).rank())); }
  // For another form of the tensor's values, so that runtimes see that they are still 8-bit.
  std::string RoundLike(TensorId id, const std::string& name);
  const Quantization* ScaleOf(TensorId id) const;
  bool rounds_dynamically() const { return activations_.dynamic; }
  // The outputs of the one DynamicQuantizeLinear that all readers share: the bytes, the scale and the zero point.
  const std::vector<std::string>& ReadRoundedDynamically(TensorId id);

 private:
  std::string Rearrange(TensorId id, const Shape& order);

  OnnxWriter& writer_;
  OnnxSizes sizes_;
  const Graph& graph_;
  const Activations& activations_;
  std::map<TensorId, Shape> made_in_;
  std::map<std::pair<TensorId, Shape>, std::string> names_;
  std::map<TensorId, std::array<std::string, 2>> parameters_;  // The scale and the zero point.
  std::map<TensorId, std::vector<std::string>> rounded_dynamically_;
};

}  // namespace hone::quantize
