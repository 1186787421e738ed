// An analytic estimate of a plan's cost on a nominal core. It picks default schedules, and its terms are features of
// the learned model, which corrects it for the real one. All families estimate for the same core, so that they compare.
#pragma once

#include "src/kernels/task/task.h"

namespace hone {

// Nominal, so that a default schedule does not depend on the machine that builds.
inline constexpr int64_t kNominalL1Bytes = 32 << 10;
inline constexpr int64_t kNominalL2Bytes = 512 << 10;
inline constexpr double kVectorPorts = 2;
inline constexpr double kLoadPorts = 2;
inline constexpr double kIssueWidth = 5;
inline constexpr double kDotLatency = 5;
inline constexpr double kL2BytesPerCycle = 32;

struct Estimate {
  // Cycles, over all units.
  double multiply = 0;
  double epilogue = 0;
  double staging = 0;
  double overhead = 0;
  // Bytes that one tile's inner loops, and one block, keep coming back to.
  double tile_bytes = 0;
  double block_bytes = 0;
  double accumulators = 0;
  // The busiest thread's share of the units.
  double share = 1;

  double cycles() const { return (multiply + epilogue + staging + overhead) * share; }
};

inline double Real(int64_t value) { return static_cast<double>(value); }

// Calls visit(size, count) for the whole tiles of `total` and for the smaller one that remains.
template <typename Visit>
void ForEachTileSize(int64_t total, int64_t tile, Visit visit) {
  if (total >= tile) visit(Real(tile), Real(total / tile));
  if (total % tile > 0) visit(Real(total % tile), 1.0);
}

// For so many vectors of sums, which go to so many runs of adjacent bytes.
double EpilogueCycles(const Task& task, double accumulators, double runs);

}  // namespace hone
