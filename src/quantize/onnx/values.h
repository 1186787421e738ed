// Where each tensor of a graph is in the ONNX file, in each of its forms (see rounding/plan.h). hone's images are NHWC
// and ONNX's layers want NCHW, so a tensor stays in the order of axes that it was made in, and is transposed only for a
// reader that needs another.
#pragma once

#include "src/quantize/onnx/sizes.h"
#include "src/quantize/rounding/recipe.h"

namespace hone::quantize {

// Axis i of the file's tensor is axis order[i] of the graph's.
struct OnnxValue {
  std::string name;
  Shape order;
};

class OnnxValues {
 public:
  // The arguments must outlive it.
  OnnxValues(OnnxWriter& writer, const Graph& graph, const Rounding& rounding)
      : writer_(writer), sizes_(writer), graph_(graph), rounding_(rounding) {}

  OnnxSizes& sizes() { return sizes_; }
  // The node that is being written, which decides the form that a read gives. Null for the model's outputs.
  void set_reader(const Node* reader) { reader_ = reader; }

  // `value` has the form that the plan says its node makes. It is rounded here unless it is `already_rounded`.
  void Define(TensorId id, OnnxValue value, bool already_rounded = false);
  // The forms that are derived between these two are forgotten, since they lie in a body.
  void BeginBody();
  void EndBody();

  // The order that costs nothing.
  Shape OrderOf(TensorId id) const;
  // An `order` with more axes than the tensor puts axes of size 1 in front first, as broadcasting does.
  std::string Read(TensorId id, const Shape& order) { return Read(id, FormFor(id), order); }
  std::string Read(TensorId id) { return Read(id, Iota(graph_.type(id).rank())); }

  // Whether a read gives values that come from DequantizeLinear.
  bool ReadsRounded(TensorId id) const { return FormFor(id) == Form::kInteger && rounding_.scales.contains(id); }
  // For values of a read that have only been moved. It rounds them again, so that runtimes see that they are integers.
  std::string AsRead(TensorId id, const std::string& moved) { return ReadsRounded(id) ? Round(id, moved) : moved; }
  // The same for a result that has yet to be moved into its shape.
  std::string AsMade(TensorId id, const std::string& unmoved);

  // Multiplies values, which have the channels and the order of `to`, so that they have its factors and not those of
  // `from`.
  std::string ChangeFactors(TensorId from, TensorId to, const OnnxValue& value);

  // The outputs of the one DynamicQuantizeLinear that all readers share: the bytes, the scale and the zero point.
  const std::vector<std::string>& ReadRoundedDynamically(TensorId id);
  std::string RoundToSixteenBits(const std::string& name, const Quantization& quantization);

 private:
  enum class Form : uint8_t { kReal, kInteger };

  Form FormFor(TensorId id) const;
  std::string Read(TensorId id, Form form, const Shape& order);
  std::string Derive(TensorId id, Form form);
  std::string Rearrange(TensorId id, Form form, const Shape& order);
  std::string Round(TensorId id, const std::string& name);
  const std::array<std::string, 2>& ParametersOf(TensorId id);
  // `name` has the tensor's own order.
  std::string TimesChannels(TensorId id, const std::string& name, const std::function<float(float factor)>& multiplier);
  std::string TimesChannels(const OnnxValue& value, const std::vector<float>& multipliers);
  std::string Add(const char* type, const std::vector<std::string>& inputs) {
    return writer_.Add(type, inputs, {}, /*leads=*/false);
  }

  OnnxWriter& writer_;
  OnnxSizes sizes_;
  const Graph& graph_;
  const Rounding& rounding_;
  const Node* reader_ = nullptr;
  std::map<TensorId, OnnxValue> made_;
  std::map<std::tuple<TensorId, Form, Shape>, std::string> names_;
  std::map<TensorId, std::array<std::string, 2>> parameters_;  // The scale and the zero point.
  std::map<TensorId, std::vector<std::string>> rounded_dynamically_;
  std::vector<std::pair<decltype(names_), decltype(rounded_dynamically_)>> outside_;
};

}  // namespace hone::quantize
