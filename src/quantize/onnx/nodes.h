// hone's operators as ONNX nodes. The inside of export.h.
#pragma once

#include "src/quantize/onnx/export.h"

namespace hone::quantize {

// A node that is being written.
struct NodeExport {
  OnnxWriter& writer;
  OnnxValues& values;
  const Graph& graph;
  const QuantizationPlan& plan;
  const Node& node;
  TensorId result;  // Its output, or that of the clamp which its rounding takes the place of.

  const SizeList& input_shape(size_t index = 0) const { return graph.type(node.inputs[index]).shape; }
  bool reads_integers(TensorId input) const { return plan.ReadsIntegers(node, input); }
  std::string Sizes(const SizeList& sizes) const { return values.sizes().List(sizes); }
  const SizeList& output_shape() const { return graph.type(node.outputs[0]).shape; }
};

// In image_nodes.cc. `rounded` is null for a layer that stays in float.
OnnxValue WriteConv(const NodeExport& n, const op::Conv& conv, const RoundedLayer* rounded);
absl::StatusOr<OnnxValue> WritePool(const NodeExport& n, const op::Pool& pool);
OnnxValue WriteResize(const NodeExport& n, const op::Resize& resize);

// In bodies.cc, for a branch or a loop. `write_nodes` writes those of one body.
absl::Status WriteWithBodies(const NodeExport& n, const std::function<absl::Status(int body)>& write_nodes);
// block_nodes.cc
OnnxValue WriteDenseInBlocks(const NodeExport& n, const IntegerWeights& rounded);
OnnxValue WriteLookupInBlocks(const NodeExport& n, const IntegerWeights& rounded, const std::string& indices);

}  // namespace hone::quantize
