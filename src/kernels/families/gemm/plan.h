// conv2d and dense, as a matrix product that reads its left side straight from the image. In NHWC the taps of a kernel
// row are contiguous, so there is no im2col.
//
//   the window of one pixel, 3x3 with 2 channels:      its reduction, for a dot depth of 4:
//
//     . . a a b b c c . .                                segment 0:  a a b b | b b c c
//     . . d d e e f f . .                                segment 1:  d d e e | e e f f
//     . . g g h h i i . .                                segment 2:  g g h h | h h i i
//                                                                    step 0    step 1
//
// A segment's last step is moved back rather than read past the end; the places that it repeats get weights of 0.
#pragma once

#include "src/kernels/schedule/family.h"
#include "src/kernels/schedule/matrix_plan.h"

namespace hone::gemm {

// A value of Schedule.stage_input; see GemmPlan::paired.
inline constexpr uint32_t kStagePairs = 2;

struct GemmPlan : MatrixPlan {
  enum class Input : uint8_t {
    kInPlace,  // There is no padding.
    kChecked,  // In place; each tap of each pixel is tested, and reads a pixel of padding if it lies outside.
    kStaged,   // Each block's rows are copied to scratch memory first: padded, as NHWC, in the operand's type.
  };

  Input input = Input::kInPlace;
  // For a matrix instruction, the staged rows are copied again, with each step of a pixel beside that of the next
  // output's. One load then brings both, and all offsets are twice as large:
  //
  //   staged    a0 a1  b0 b1  c0 c1          (steps 0 and 1 of the pixels a, b and c)
  //   paired    a0 b0 a1 b1  b0 c0 b1 c1  c0 ...
  bool paired = false;
  // What one block reads, in input pixels with the padding.
  int64_t input_rows = 0;
  int64_t input_columns = 0;

  bool staged() const { return input == Input::kStaged; }
  bool checks_bounds() const { return input == Input::kChecked; }
  // The last block of one row that is read in place is shorter than the others, and overlaps none.
  bool short_last_block() const { return one_row && !staged(); }
  // How many pixels are cut into tiles at a time.
  int64_t run_pixels() const { return schedule.cross_rows() != 0 ? block_pixels() : block_columns; }
  // How many steps share one load of each pixel's inputs.
  int64_t steps_in_load() const {
    const int64_t steps = dot.StepsInOneLoad(schedule.tile_pixels(), schedule.tile_vectors());
    return schedule.unroll() >= steps && segment_length >= steps * dot.depth ? steps : 1;
  }
  // Where in its segment a step reads.
  int64_t StepOffset(int64_t step) const {
    return std::min(step * dot.depth, std::max<int64_t>(segment_length - dot.depth, 0));
  }

  std::string algorithm() const override { return "gemm"; }
  bool WritesOnce() const override { return short_last_block() || !blocks.overlaps(); }
  std::optional<IntList> WeightLayout() const override {
    return IntList{schedule.algorithm(), dot.lanes, dot.depth, dot.lanes_per_channel, channels.tile, segments};
  }
  bool ReadsAnyView() const override { return staged(); }
  LoopProfile Loops(const Task& task) const override;
  std::vector<std::string> Describe(const Task& task) const override;
  std::optional<Schedule> ScheduleForBands(const Task& task) const override;
  std::optional<UnitRows> unit_rows() const override { return UnitRows{blocks, one_row, short_last_block()}; }

 protected:
  Estimate EstimateAllUnits(const Task& task) const override;
};

absl::StatusOr<std::unique_ptr<GemmPlan>> MakeGemmPlan(const Task& task, const Isa& isa, const Schedule& wanted);

}  // namespace hone::gemm
