// Which tensors of a float graph become 8-bit, and which of them share a scale.
#pragma once

#include <map>
#include <set>

#include "src/model/graph/graph.h"

namespace hone::quantize {

// A convolution or dense layer with constant weights.
struct PlannedLayer {
  const Node* node;
  TensorId result;  // After its clamp, if it has one to itself.
  bool integer;
};

// Tensors that only pass values on, as a reshape or a concatenation does, have the scale of those that make the values.
struct ScaleGroup {
  TensorIds members;
  TensorIds sources;
  // Float operators or the caller read it, and may live on its extremes, as a classifier's scores do.
  bool leaves_integers = false;
};

struct FloatNode {
  Origin origin;
  std::string reason;
};

struct QuantizationPlan {
  std::vector<PlannedLayer> layers;  // In the order in which they run.
  std::vector<ScaleGroup> groups;
  std::vector<FloatNode> float_nodes;
  std::vector<const Node*> tables;  // Gathers of embeddings, which get 8 bits and a scale for each row.
};

// `keep_float` has names of nodes, and numbers of layers from 0, or from -1 backwards. The plan points into `graph`.
absl::StatusOr<QuantizationPlan> PlanQuantization(const Graph& graph, const std::vector<std::string>& keep_float);
// The same where only dense layers become integer, and each rounds its own input when the model runs.
absl::StatusOr<QuantizationPlan> PlanDynamicQuantization(const Graph& graph,
                                                         const std::vector<std::string>& keep_float);

}  // namespace hone::quantize
