// conv2d and dense for CPUs without a dot instruction for bytes. Bytes are multiplied into 16 bits, at twice the rate
// of words, and the sums stay in 16 bits for as long as the values allow. exactness.h has the proof.
//
// A pixel's window is gathered into one row, which is cut into *turns* of 16 inputs. A *span* of turns is summed in
// runs of one length, which the kernel picks when it runs. Here a span has 4 turns:
//
//   turns      0    1    2    3    4    5
//   level 2  [    run, span 0   ][ span 1 ]
//   level 1  [  run   ][  run   ][  run   ]
//   level 0  [run][run][run][run][run][run]
#pragma once

#include <bit>

#include "src/kernels/schedule/family.h"
#include "src/kernels/schedule/matrix_plan.h"

namespace hone::short_sums {

inline constexpr int64_t kTurnInputs = 16;
// A lane's sum of weights over a span must fit in 16 bits.
inline constexpr int64_t kLongestRun = 256;

struct ShortSumsPlan : MatrixPlan {
  int64_t depth = 0;  // Inputs in a window, for one group.

  int64_t turns() const { return CeilDiv(depth, kTurnInputs); }
  int64_t steps_in_turn() const { return kTurnInputs / dot.depth; }
  int64_t turns_in_span() const { return schedule.run_length() / kTurnInputs; }
  int64_t spans() const { return CeilDiv(turns(), turns_in_span()); }
  int64_t levels() const { return static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(turns_in_span()))); }
  int64_t pixel_tiles() const { return CeilDiv(block_pixels(), schedule.tile_pixels()); }

  std::string algorithm() const override { return "short-sums"; }
  // The last block of one row is shorter than the others, and overlaps none.
  bool WritesOnce() const override { return one_row || !blocks.overlaps(); }
  std::optional<IntList> WeightLayout() const override {
    return IntList{schedule.algorithm(), dot.lanes, channels.tile, schedule.run_length()};
  }
  bool TimeDependsOnValues() const override { return true; }
  bool ReadsAnyView() const override { return true; }
  LoopProfile Loops(const Task& task) const override;
  std::vector<std::string> Describe(const Task& task) const override;
  std::optional<Schedule> ScheduleForBands(const Task& task) const override;
  std::optional<UnitRows> unit_rows() const override { return UnitRows{blocks, one_row, one_row}; }

 protected:
  Estimate EstimateAllUnits(const Task& task) const override;
};

inline int64_t DepthOf(const Task& task) {
  return task.height().kernel() * task.width().kernel() * task.input_channels() / task.groups();
}

absl::StatusOr<std::unique_ptr<Plan>> MakeShortSumsPlan(const Task& task, const Isa& isa, const Schedule& wanted);

}  // namespace hone::short_sums
