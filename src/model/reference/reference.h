// The scalar definition of every operator. It folds constants, checks candidates, and serves `hone run --reference`.
#pragma once

#include <vector>

#include "src/model/graph/graph.h"

namespace hone {

// Fails if InferTypes does, for an index out of range, and for an opaque operator or the end of a loop.
// REQUIRES: the sizes among its settings are known.
absl::StatusOr<std::vector<Array>> Evaluate(const Op& op, const std::vector<Array>& inputs);

// One run, from the first state. `sizes` are those of the open axes.
// REQUIRES: `inputs` have the types of the graph's inputs at those sizes.
absl::StatusOr<std::vector<Array>> Interpret(const Graph& graph, const std::vector<Array>& inputs,
                                             const IntList& sizes = {});

}  // namespace hone
