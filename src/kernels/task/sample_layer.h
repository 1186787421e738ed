// Made-up values for a task, on which a wrong kernel shows.
#pragma once

#include <vector>

#include "src/kernels/task/value_class.h"

namespace hone {

struct SampleLayer {
  Layer layer;
  std::vector<Array> inputs;  // The node's, weights and bias included.
};

// Values are random, with the ends of each range alone and in runs. Multipliers are fitted to the sums, so that
// clamping hides little. Their class is UsualValues. The same seed gives the same values.
SampleLayer MakeSampleLayer(const Task& task, uint64_t seed);

// The same, but changed as far as is needed for code that assumes `values`. Fails if no layer of the task has them.
absl::StatusOr<SampleLayer> MakeSampleLayer(const Task& task, const ValueClass& values, uint64_t seed);

}  // namespace hone
