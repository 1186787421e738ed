// Made-up values for a task, on which a wrong kernel shows.
#pragma once

#include <vector>

#include "src/task/task.h"

namespace hone {

struct SampleLayer {
  Layer layer;
  std::vector<Array> inputs;  // The node's, weights and bias included.
};

// Values are random, with the ends of each range alone and in runs. Multipliers are fitted to the sums, so that
// clamping hides little. No shortcut applies but the one for overflow. The same seed gives the same values.
SampleLayer MakeSampleLayer(const Task& task, uint64_t seed);

}  // namespace hone
