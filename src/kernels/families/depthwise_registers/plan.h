// Depthwise that interleaves its rows in registers, so that nothing passes through scratch memory.
//
// One load takes a chunk of channels from a row, and two rounds of zips make four vectors of four such loads. Wide zips
// work on each 16 bytes alone, so the channels end up in this order, here for a chunk of 32:
//
//   loaded      0  1  2 ...               15 | 16 17 ...                 31
//   vector 0    0  1  2  3                   | 16 17 18 19
//   vector 1    4  5  6  7                   | 20 21 22 23
//   vector 2    8  9 10 11                   | 24 25 26 27
//   vector 3   12 13 14 15                   | 28 29 30 31
//
// The epilogue's packs also work on each 16 bytes alone, and so restore the order with no shuffle across them. With
// `row_parts` of 2, the right half holds channels 0 to 15 again, of a pixel half a row further on.
#pragma once

#include "src/kernels/families/depthwise/plan.h"

namespace hone::depthwise_registers {

// That a chunk is zipped into.
inline constexpr int64_t kVectors = 4;

struct RegisterPlan : depthwise::DepthwisePlan {
  Blocking chunks;     // Of channels.
  Blocking stretches;  // Of output columns: one for each of `row_parts`.

  // The channel of its chunk in a lane of one of the four vectors.
  int64_t ZippedChannel(int64_t vector, int64_t lane) const {
    return (lane / 4 * 16 + vector * 4 + lane % 4) % chunks.size;
  }
  // A channel tile is the four vectors of one chunk.
  ChannelTiling channels() const { return {.tile = kVectors * dot.lanes, .full_tiles = chunks.count}; }

  std::string algorithm() const override { return "depthwise-registers"; }
  int64_t units() const override { return images * bands.count; }
  LoopProfile Loops(const Task& task) const override;
  std::vector<std::string> Describe(const Task& task) const override;

 protected:
  Estimate EstimateAllUnits(const Task& task) const override;
};

absl::StatusOr<std::unique_ptr<Plan>> MakeRegisterPlan(const Task& task, const Isa& isa, const Schedule& wanted);

}  // namespace hone::depthwise_registers
