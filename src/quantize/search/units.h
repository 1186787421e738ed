// What the search gives a precision to, and what each precision costs and harms there.
#pragma once

#include "src/quantize/rounding/plan.h"

namespace hone::quantize {

struct Offer {
  std::vector<double> microseconds;  // On each CPU, with the nodes that follow it up to the next unit.
  double cost = 0;                   // Those as one figure, in which each CPU counts alike.
  // The strain that it alone puts on the watched tensors, summed. Nothing if that was not measured, and the offer is
  // then not taken.
  std::optional<double> harm;
};

// The layers that read one tensor, which is then stored in one form; or the two products of an attention.
struct Unit {
  std::vector<const Node*> nodes;
  Precision usual = Precision::kStatic;  // The one that it has in the fullest mix.
  TensorIds roundings;                   // The sources that are rounded for its sake, when it is static.
  std::map<Precision, Offer> offers;     // Always the usual precision, and float.

  bool is_attention() const { return nodes.front()->As<op::MatMul>() != nullptr; }
};

struct Units {
  std::vector<Unit> all;       // In the order of their first nodes.
  std::vector<size_t> owners;  // For each node of the graph, its own unit or the last one that it depends on.
};

// A precision for each unit.
using Choices = std::vector<Precision>;

// `plan` is that of `fullest`. A unit is offered those of the `others` that could serve it.
Units FindUnits(const Graph& graph, const Parts& parts, const Mix& fullest, const QuantizationPlan& plan,
                const std::set<Precision>& others);

// Tables have 8 bits, unless all else is float.
Mix MixOf(const Parts& parts, const Units& units, const Choices& choices);

}  // namespace hone::quantize
