// What importers ensure by construction, and a structure from elsewhere must be checked for.
#pragma once

#include "src/model/graph/graph.h"

namespace hone::structure {

// Once this passes, InferTypes may be called.
absl::Status CheckOperator(const Op& op, const std::vector<TensorType>& inputs);

// Loops come in pairs that agree, and do not nest.
absl::Status CheckLoops(const Graph& graph);

}  // namespace hone::structure
