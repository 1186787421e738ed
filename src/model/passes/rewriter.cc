#include "src/model/passes/rewriter.h"

namespace hone {

Rewriter::Rewriter(const Graph& old, bool fold_dequantize)
    : old_(old),
      nesting_(old),
      uses_(CountUses(old)),
      translated_(old.tensors.size(), kNoTensor),
      builder_(fold_dequantize) {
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

// What was learnt of the sizes after a branch was imported may have settled its condition.
absl::Status Rewriter::TakeBranch(const Node& node, size_t which, const RuleForAllOutputs& rule) {
  for (Requirement& requirement : builder_.graph().sizes.requirements) {
    if (requirement.body == node.bodies[which].number) requirement.body = builder_.body();
  }
  HONE_RETURN_IF_ERROR(RewriteBody(node.bodies[which].number, rule));
  for (size_t i = 0; i < node.outputs.size(); ++i)
    translated_[node.outputs[i]] = Translate(node.inputs[1 + which * node.outputs.size() + i]);
  return absl::OkStatus();
}

absl::Status Rewriter::RewriteNode(const Node& node, const RuleForAllOutputs& rule) {
  if (const auto* branch = node.As<op::If>(); branch != nullptr && branch->results.defines.empty()) {
    if (const std::optional<Array> condition = builder_.Value(Translate(node.inputs[0])))
      return TakeBranch(node, condition->IntAt(0) != 0 ? 0 : 1, rule);
  }
  builder_.set_origin(node.origin);
  for (const Body& body : node.bodies) {
    const TensorIds parameters = builder_.BeginBody(old_.types(body.parameters), body.number);
    for (size_t i = 0; i < parameters.size(); ++i)
      translated_[body.parameters[i]] =
          parameter_rule_ ? parameter_rule_(body.parameters[i], parameters[i]) : parameters[i];
    HONE_RETURN_IF_ERROR(RewriteBody(body.number, rule));
    builder_.EndBody();
  }
  TensorIds inputs;
  for (const TensorId input : node.inputs) inputs.push_back(Translate(input));
  const std::optional<TensorIds> replacement = rule(node, inputs);
  const TensorIds outputs = replacement ? *replacement : builder_.AddWithOutputs(node.op, inputs, node.outputs.size());
  if (!builder_.ok()) return WithContext(builder_.status(), old_.origins[node.origin].Describe());
  for (size_t i = 0; i < outputs.size(); ++i) translated_[node.outputs[i]] = outputs[i];
  return absl::OkStatus();
}

absl::Status Rewriter::RewriteBody(int body, const RuleForAllOutputs& rule) {
  for (const Node* node : nesting_.NodesIn(body)) HONE_RETURN_IF_ERROR(RewriteNode(*node, rule));
  return absl::OkStatus();
}

absl::StatusOr<Graph> Rewriter::RunForAllOutputs(const RuleForAllOutputs& rule) {
  HONE_RETURN_IF_ERROR(RewriteBody(/*body=*/0, rule));
  for (Port port : old_.outputs) {
    port.tensor = Translate(port.tensor);
    builder_.graph().outputs.push_back(port);
  }
  return builder_.Finish();
}

}  // namespace hone
