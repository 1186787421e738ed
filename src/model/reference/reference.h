// The scalar definition of every operator. It folds constants, checks candidates, and serves `hone run --reference`.
#pragma once

#include <vector>

#include "src/model/graph/graph.h"

namespace hone {

// Fails only if InferTypes does, or for an opaque operator or the end of a loop.
absl::StatusOr<std::vector<Array>> Evaluate(const Op& op, const std::vector<Array>& inputs);

// One run, from the first state. REQUIRES: `inputs` have the types of the graph's inputs.
absl::StatusOr<std::vector<Array>> Interpret(const Graph& graph, const std::vector<Array>& inputs);

}  // namespace hone
