#include "src/compiler/placement/strided_tensors.h"

#include "src/compiler/placement/placement.h"

namespace hone {
namespace {

bool TaskReadsInStrides(const TaskCall& call, size_t input) {
  const Task& task = call.task;
  if (input == op::Conv::kResidualInput)
    return task.residual_type() != Task::NONE && task.output_layout() == Task::NHWC;
  // A plan that reads a dense input in place might have to copy a strided one.
  return input == 0 && task.input_layout() == Task::NHWC && call.plan->ReadsAnyView() &&
         !call.plan->ReadsInPlace(task, View());
}

// These kernels take the strides of each operand from OpTypes.
bool MovesInStrides(const Node& node) { return IsOneOf<op::Map, op::Lookup, op::Slice, op::Transpose>(node.op); }

}  // namespace

std::vector<bool> FindTensorsReadInStrides(const Graph& graph, const std::map<const Node*, TaskCall>& calls) {
  std::vector<bool> accepted(graph.tensors.size(), true);
  for (const Port& output : graph.outputs) accepted[output.tensor] = false;
  for (const Node& node : graph.nodes) {
    const auto call = calls.find(&node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool accepts = call != calls.end()
                               ? TaskReadsInStrides(call->second, i)
                               : (MovesInStrides(node) || node.As<op::Concat>()) && !SharesItsInput(graph, node);
      if (!accepts) accepted[node.inputs[i]] = false;
    }
  }
  return accepted;
}

bool WritesInStrides(const Graph& graph, const Node& node, const std::map<const Node*, TaskCall>& calls) {
  if (const auto call = calls.find(&node); call != calls.end())
    return !IsProducts(call->second.task) && call->second.task.output_layout() == Task::NHWC;
  if (const auto* gather = node.As<op::Gather>()) return gather->axis < graph.type(node.inputs[0]).rank() - 1;
  return MovesInStrides(node) || node.As<op::Pool>();
}

bool SlicesChannels(const Graph& graph, const Node& node) {
  const auto* slice = node.As<op::Slice>();
  if (slice == nullptr || graph.constant(node.inputs[0]) != nullptr || slice->steps != Shape(slice->steps.size(), 1))
    return false;
  return !slice->shape.empty() &&
         std::equal(slice->shape.begin(), slice->shape.end() - 1, graph.type(node.inputs[0]).shape.begin());
}

}  // namespace hone
