// The frame of a pass: read one graph node by node, and build the next.
#pragma once

#include "src/model/builder/builder.h"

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
  absl::StatusOr<Graph> RunForAllOutputs(
      const std::function<std::optional<TensorIds>(const Node&, const TensorIds&)>& rule);

  // The tensor of the new graph for one of the old that is a constant, or that an earlier node made.
  TensorId Translate(TensorId old_tensor);
  // Later nodes read `replacement` in place of such a tensor.
  void Replace(TensorId old_tensor, TensorId replacement) { translated_[old_tensor] = replacement; }

 private:
  const Graph& old_;
  std::vector<int> uses_;
  TensorIds translated_;
  GraphBuilder builder_;
};

}  // namespace hone
