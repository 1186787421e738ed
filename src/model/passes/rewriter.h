// The frame of a pass: read one graph node by node, and build the next. A rule meets the nodes of bodies as it does
// any others.
#pragma once

#include "src/model/builder/builder.h"
#include "src/model/graph/nesting.h"

namespace hone {

class Rewriter {
 public:
  // Gives what replaces the node's only output, or nothing to copy the node. `inputs` are tensors of the new graph.
  using Rule = std::function<std::optional<TensorId>(const Node& node, const TensorIds& inputs)>;

  explicit Rewriter(const Graph& old, bool fold_dequantize = false);

  GraphBuilder& builder() { return builder_; }
  // Of a tensor of the old graph.
  bool HasOneUse(TensorId old_tensor) const { return uses_[old_tensor] == 1; }

  absl::StatusOr<Graph> Run(const Rule& rule);
  // For a rule that also replaces nodes with several outputs.
  using RuleForAllOutputs = std::function<std::optional<TensorIds>(const Node&, const TensorIds&)>;
  absl::StatusOr<Graph> RunForAllOutputs(const RuleForAllOutputs& rule);
  // Gives what the nodes of a body read in place of a parameter. Its arguments are the old tensor and the new one.
  void set_parameter_rule(std::function<TensorId(TensorId, TensorId)> rule) { parameter_rule_ = std::move(rule); }

  // The tensor of the new graph for one of the old that is a constant, or that an earlier node made.
  TensorId Translate(TensorId old_tensor);
  // Later nodes read `replacement` in place of such a tensor.
  void Replace(TensorId old_tensor, TensorId replacement) { translated_[old_tensor] = replacement; }

 private:
  absl::Status RewriteBody(int body, const RuleForAllOutputs& rule);
  absl::Status RewriteNode(const Node& node, const RuleForAllOutputs& rule);
  absl::Status TakeBranch(const Node& node, size_t which, const RuleForAllOutputs& rule);

  const Graph& old_;
  Nesting nesting_;
  std::function<TensorId(TensorId, TensorId)> parameter_rule_;
  std::vector<int> uses_;
  TensorIds translated_;
  GraphBuilder builder_;
};

}  // namespace hone
