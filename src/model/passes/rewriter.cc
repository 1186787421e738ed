#include "src/model/passes/rewriter.h"

namespace hone {

Rewriter::Rewriter(const Graph& old, bool fold_dequantize)
    : old_(old), uses_(CountUses(old)), translated_(old.tensors.size(), kNoTensor), builder_(fold_dequantize) {
  builder_.graph().origins = old.origins;
  builder_.graph().folding_growth = old.folding_growth;
  builder_.graph().sizes = old.sizes;
  builder_.TakeRequirementsAsMet();
  for (Port port : old.inputs) {
    port.tensor = translated_[port.tensor] = builder_.Input(old.type(port.tensor));
    builder_.graph().inputs.push_back(port);
  }
}

TensorId Rewriter::Translate(TensorId old_tensor) {
  if (old_tensor == kNoTensor) return kNoTensor;
  TensorId& translated = translated_[old_tensor];
  if (translated == kNoTensor && old_.constant(old_tensor) != nullptr)
    translated = builder_.Constant(*old_.constant(old_tensor));
  return translated;
}

absl::StatusOr<Graph> Rewriter::Run(const Rule& rule) {
  return RunForAllOutputs([&](const Node& node, const TensorIds& inputs) {
    const std::optional<TensorId> replacement = node.outputs.size() == 1 ? rule(node, inputs) : std::nullopt;
    return replacement ? std::optional(TensorIds{*replacement}) : std::nullopt;
  });
}

absl::StatusOr<Graph> Rewriter::RunForAllOutputs(
    const std::function<std::optional<TensorIds>(const Node&, const TensorIds&)>& rule) {
  for (const Node& node : old_.nodes) {
    builder_.set_origin(node.origin);
    TensorIds inputs;
    for (const TensorId input : node.inputs) inputs.push_back(Translate(input));
    const std::optional<TensorIds> replacement = rule(node, inputs);
    const TensorIds outputs =
        replacement ? *replacement : builder_.AddWithOutputs(node.op, inputs, node.outputs.size());
    if (!builder_.ok()) return WithContext(builder_.status(), old_.origins[node.origin].Describe());
    for (size_t i = 0; i < outputs.size(); ++i) translated_[node.outputs[i]] = outputs[i];
  }
  for (Port port : old_.outputs) {
    port.tensor = Translate(port.tensor);
    builder_.graph().outputs.push_back(port);
  }
  return builder_.Finish();
}

}  // namespace hone
