// Which tensors of a float graph are stored as integers, which of them share a scale, and which nodes read them so.
#pragma once

#include "src/quantize/parts.h"

namespace hone::quantize {

enum class Style : uint8_t {
  // Each convolution's result is rounded before its activation, and every reader gets the rounded values. All runtimes
  // run such a file in integers.
  kPlain,
  // A tensor is rounded only where an integer node reads it, so an activation takes its layer's whole sums.
  kSparing,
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

// A tensor has up to two forms. Its *real* values are the float model's. Its *integer form* is those over the factors
// of its channels, if it has any (see equalization.h), and then rounded, if it is in a group. It points into the graph.
struct QuantizationPlan {
  std::vector<ScaleGroup> groups;
  std::set<std::pair<const Node*, TensorId>> integer_reads;
  std::set<TensorId> made_as_integers;  // Their nodes give the integer form at once.
  std::set<TensorId> only_integers;     // Readers of their real values get those back from the integer form.
  // Gates and means, which have a small tensor with one value for each channel. Multiplying that lets their result have
  // other factors than their input, at no cost.
  std::set<const Node*> changing_factors;
  std::vector<FloatNode> float_nodes;  // Those that are no layers.

  bool ReadsIntegers(const Node& node, TensorId input) const { return integer_reads.contains({&node, input}); }
};

// If one mix has all the static nodes of another, its plan has all the other's groups, members and integer reads.
QuantizationPlan PlanQuantization(const Graph& graph, const Parts& parts, const Mix& mix, Style style);

}  // namespace hone::quantize
