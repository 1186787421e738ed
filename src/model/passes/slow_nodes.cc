#include "src/model/builder/builder.h"
#include "src/model/passes/passes.h"

namespace hone::passes {

void MarkSlowNodes(Graph& graph) {
  const auto mark = [&](const Node* node) {
    if (node == nullptr ||
        IsOneOf<op::Quantize, op::Dequantize, op::DequantizeBlocks, op::Opaque, op::If, op::Loop>(node->op))
      return;
    std::string& reason = graph.origins[node->origin].float_reason;
    if (reason.empty()) reason = "the model does not quantize its input or its output";
  };
  for (const Node& node : graph.nodes) {
    if ((node.As<op::MatMul>() || node.As<op::Conv>()) && graph.type(node.inputs[0]).dtype == DType::kInt32) {
      graph.origins[node.origin].untuned_reason =
          "its weights or their zero points are not one constant set of filters";
    }
  }
  const auto is_computed_float = [&](TensorId id) {
    return id != kNoTensor && IsFloat(graph.type(id).dtype) && graph.constant(id) == nullptr;
  };
  for (const Node& node : graph.nodes) {
    for (const TensorId input : node.inputs) {
      const Node* producer = graph.producer(input);
      const bool inside_quantized_node =
          node.As<op::Quantize>() ||
          (producer != nullptr && (producer->origin == node.origin || producer->As<op::Dequantize>()));
      if (!is_computed_float(input) || inside_quantized_node) continue;
      mark(producer);
      mark(&node);
    }
  }
  for (const Port& output : graph.outputs) {
    if (is_computed_float(output.tensor)) mark(graph.producer(output.tensor));
  }
}

}  // namespace hone::passes
