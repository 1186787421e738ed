// The scalar definition of every operator. It folds constants, checks candidates, and serves `hone run --reference`.
#pragma once

#include <optional>
#include <vector>

#include "src/model/graph/graph.h"

namespace hone {

// Fails if InferTypes does, for an index out of range, and for an operator that needs more than its inputs.
// REQUIRES: the sizes among its settings are known.
absl::StatusOr<std::vector<Array>> Evaluate(const Op& op, const std::vector<Array>& inputs);

struct InterpreterOptions {
  std::optional<uint64_t> seed;    // Of the noise, as a built library takes it.
  int64_t most_turns = INT64_MAX;  // Of all loops together. A run that needs more fails.
};

// One run, from the first state. `sizes` are those of the open axes.
// REQUIRES: `inputs` have the types of the graph's inputs at those sizes.
absl::StatusOr<std::vector<Array>> Interpret(const Graph& graph, const std::vector<Array>& inputs,
                                             const IntList& sizes = {}, const InterpreterOptions& options = {});

}  // namespace hone
