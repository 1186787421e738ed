#include <numeric>

#include "src/model/builder/simplify.h"
#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone::passes {
namespace {

// Tensors joined by operators that only pick values share one type. Such a family can change its type if only Quantize
// nodes and constants feed it, and if nothing reads it that cares about more than the order of its values.
std::vector<bool> TensorsToShift(const Graph& graph, DType activations) {
  TensorIds parent(graph.tensors.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto family = [&](TensorId id) {
    while (parent[id] != id) id = parent[id] = parent[parent[id]];
    return id;
  };
  TensorIds pinned;
  TensorIds quantized;
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) pinned.push_back(port.tensor);
  }
  for (const Node& node : graph.nodes) {
    for (const Body& body : node.bodies) pinned.insert(pinned.end(), body.parameters.begin(), body.parameters.end());
    const bool picks = OnlyPicksValues(node.op);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (picks && IsDataInput(node.op, i)) {
        parent[family(node.inputs[i])] = family(node.outputs[0]);
      } else if (!node.As<op::Dequantize>() && !node.As<op::ArgExtreme>()) {
        pinned.push_back(node.inputs[i]);
      }
    }
    TensorIds& made = node.As<op::Quantize>() ? quantized : pinned;
    if (!picks) made.insert(made.end(), node.outputs.begin(), node.outputs.end());
  }
  std::vector<bool> shift(graph.tensors.size());
  for (const TensorId id : quantized)
    shift[family(id)] = IsByte(graph.type(id).dtype) && graph.type(id).dtype != activations;
  for (const TensorId id : pinned) {
    if (id != kNoTensor) shift[family(id)] = false;
  }
  for (TensorId id = 0; id < std::ssize(shift); ++id) shift[id] = shift[family(id)];
  return shift;
}

// Bytes wrap, so adding 128 also subtracts it. It is added in halves because an int8 constant would saturate at 127.
Expr FlipTopBit(Expr byte) {
  const Expr half = byte.Constant(64);
  return byte + half + half;
}

}  // namespace

absl::StatusOr<Graph> ChooseSignedness(const Graph& graph, DType activations) {
  const std::vector<bool> shift = TensorsToShift(graph, activations);
  const int64_t offset = activations == DType::kUInt8 ? 128 : -128;
  const auto shifted = [&](Quantization q) {
    for (int64_t& zero_point : q.zero_points) zero_point += offset;
    return q;
  };
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  return rewriter.Run([&](const Node& node, TensorIds inputs) -> std::optional<TensorId> {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!shift[node.inputs[i]] || graph.constant(node.inputs[i]) == nullptr) continue;
      inputs[i] = b.Map(b.Convert(inputs[i], activations), FlipTopBit);
    }
    if (const auto* q = node.As<op::Quantize>(); q != nullptr && shift[node.outputs[0]]) {
      return b.Add(op::Quantize{shifted(q->quantization), activations, q->min + offset, q->max + offset}, inputs);
    }
    if (const auto* dequantize = node.As<op::Dequantize>(); dequantize != nullptr && shift[node.inputs[0]]) {
      return b.Dequantize(inputs[0], shifted(dequantize->quantization));
    }
    return b.Add(node.op, inputs);
  });
}

}  // namespace hone::passes
