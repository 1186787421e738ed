#include "src/quantize/search/estimates.h"

#include "src/kernels/schedule/estimate.h"
#include "src/kernels/task/extract.h"
#include "src/quantize/parts.h"
#include "src/records/book/lookup.h"

namespace hone::quantize {
namespace {

constexpr double kCyclesInAMicrosecond = 3000;

double OperationsOf(const Formula& formula) {
  return Real(std::ranges::count_if(formula, [](const Operation& operation) {
    return operation.op != Opcode::kInput && operation.op != Opcode::kConstant;
  }));
}

// For each element of the node's largest operand.
double OperationsOf(const Node& node) {
  constexpr double kOfOtherKernels = 3;
  if (const auto* map = node.As<op::Map>()) return OperationsOf(map->formula);
  const auto* rows = node.As<op::Rows>();
  if (rows == nullptr) return kOfOtherKernels;
  double operations = 0;
  for (const op::Rows::Step& step : rows->steps) operations += step.reduce ? 1 : OperationsOf(step.formula);
  return operations;
}

// A trial runs a stand-in for a task's tail.
double OperationsBeyondTrial(const Graph& graph, const Node& node) {
  const auto* conv = node.As<op::Conv>();
  const std::optional<Layer> layer = conv != nullptr && conv->tail ? LayerOf(graph, node) : std::nullopt;
  if (!layer || !layer->conv.tail) return 0;
  const op::Tail stand_in = UsualTail(ValuesOf(*layer).tail, conv->type_before_tail()).value_or(op::Tail());
  return std::max(OperationsOf(layer->conv.tail->formula) - OperationsOf(stand_in.formula), 0.0);
}

}  // namespace

absl::StatusOr<double> EstimateTaskMicroseconds(const Task& task, const Target& target, int threads) {
  HONE_ASSIGN_OR_RETURN(const Choice choice, ScheduleBook().Choose(task, target, threads));
  return choice.plan->EstimateCost(task, threads).cycles() / kCyclesInAMicrosecond;
}

double EstimateOtherMicroseconds(const Graph& graph, const Node& node, bool is_task, const Target& target,
                                 int threads) {
  if (IsOneOf<op::Reshape, op::If, op::Loop>(node.op)) return 0;
  // Three of 128 bits on Arm, whose activations are signed. On x86-64, three of 256 bits, or half as many of 512.
  const double operations_in_a_cycle = target.activations() == DType::kInt8 ? 12 : 24;
  const auto elements_of = [&](TensorId id) { return Real(Usually(graph, graph.type(id).elements())); };
  double elements = elements_of(node.outputs[0]);
  if (is_task)
    return elements * OperationsBeyondTrial(graph, node) / operations_in_a_cycle / kCyclesInAMicrosecond / threads;

  double bytes = elements * Real(SizeOf(graph.type(node.outputs[0]).dtype));
  if (IsOneOf<op::Slice, op::Gather, op::GatherNd>(node.op)) {
    bytes *= 2;  // They read no more than they write.
  } else {
    for (const TensorId input : node.inputs) {
      elements = std::max(elements, elements_of(input));
      bytes += elements_of(input) * Real(SizeOf(graph.type(input).dtype));
    }
  }
  return (bytes / kL2BytesPerCycle + elements * OperationsOf(node) / operations_in_a_cycle) / kCyclesInAMicrosecond /
         threads;
}

}  // namespace hone::quantize
