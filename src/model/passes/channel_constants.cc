#include <algorithm>

#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone::passes {
namespace {

// `constant` as one value for each channel of `output`, if it varies along no other axis.
std::optional<TensorId> AsChannelVector(GraphBuilder& b, TensorId constant, const SizeList& output) {
  const TensorType type = b.type(constant);
  const Size count = type.elements();
  if (!b.IsKnown(constant) || type.rank() > std::ssize(output)) return std::nullopt;
  if (count != 1 && (count != output.back() || type.shape.back() != count)) return std::nullopt;
  return b.Add(op::Slice{{0}, {count == output.back()}, {output.back()}}, {b.Reshape(constant, {count})});
}

std::optional<TensorId> Fold(GraphBuilder& b, Opcode opcode, TensorId output, TensorId constant) {
  auto conv = b.MadeBy<op::Conv>(output);
  if (!conv || !IsFloat(b.dtype(output))) return std::nullopt;
  const std::optional<Array> bias = b.Value(conv->inputs[2]);
  const std::optional<TensorId> vector = AsChannelVector(b, constant, b.shape(output));
  if (!bias || !vector || !b.IsKnown(*vector)) return std::nullopt;

  b.set_origin(conv->origin);
  if (opcode == Opcode::kAdd && std::ranges::all_of(bias->Floats(), [](float value) { return value == 0; })) {
    conv->inputs[2] = *vector;  // A quantized bias stays one.
    return b.Add(conv->op, conv->inputs);
  }
  const TensorId values = b.Constant(*b.Value(*vector));
  if (opcode == Opcode::kMul) {
    if (b.graph().constant(conv->inputs[1]) == nullptr) return std::nullopt;
    conv->inputs[1] = b.Binary(opcode, conv->inputs[1], b.Reshape(values, {bias->size(), 1, 1, 1}));
  }
  conv->inputs[2] = b.Binary(opcode, b.Constant(*bias), values);
  return b.Add(conv->op, conv->inputs);
}

}  // namespace

absl::StatusOr<Graph> FoldChannelConstants(const Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
    const auto* map = node.As<op::Map>();
    if (map == nullptr) return std::nullopt;
    for (const Opcode opcode : {Opcode::kAdd, Opcode::kMul}) {
      if (!IsBinary(map->formula, opcode)) continue;
      for (size_t side = 0; side < 2; ++side) {
        if (!rewriter.HasOneUse(node.inputs[side])) continue;
        if (const auto folded = Fold(rewriter.builder(), opcode, inputs[side], inputs[1 - side])) return folded;
        rewriter.builder().set_origin(node.origin);
      }
    }
    return std::nullopt;
  });
}

}  // namespace hone::passes
