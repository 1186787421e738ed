// An analytic estimate of a plan's cost on a nominal core. It picks default schedules, and its terms are features of
// the learned model, which corrects it for the real one.
#pragma once

#include "src/schedule/plan.h"

namespace hone {

// Nominal, so that a default schedule does not depend on the machine that builds.
inline constexpr int64_t kNominalL1Bytes = 32 << 10;
inline constexpr int64_t kNominalL2Bytes = 512 << 10;

struct Estimate {
  // Cycles, over all units.
  double multiply = 0;
  double tail = 0;
  double staging = 0;
  double overhead = 0;
  // Bytes that one tile's inner loops, and one block, keep coming back to.
  double tile_bytes = 0;
  double block_bytes = 0;
  double accumulators = 0;
  // The busiest thread's share of the units.
  double share = 1;

  double cycles() const { return (multiply + tail + staging + overhead) * share; }
};

Estimate EstimateCost(const Task& task, const Plan& plan, int threads);

// How many threads are worth waking for this task.
int UsefulThreads(const Task& task, int threads);

}  // namespace hone
