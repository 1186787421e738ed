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

namespace hone::gemm {

struct GemmPlan : Plan {
  enum class Input : uint8_t {
    kInPlace,  // There is no padding.
    kChecked,  // In place; each tap of each pixel is tested, and reads a pixel of padding if it lies outside.
    kStaged,   // Each block's rows are copied to scratch memory first: padded, as NHWC, in the operand's type.
  };

  // A 1x1 convolution that neither skips nor pads sees all its pixels as one row, and `blocks` cuts that row. For
  // others it cuts each image's output rows.
  bool one_row = false;
  Blocking blocks;
  int64_t images = 1;
  // Of one block, in output pixels.
  int64_t block_rows = 1;
  int64_t block_columns = 1;

  ChannelTiling channels;       // Of one group.
  int64_t tiles_per_block = 1;  // Channel tiles.
  int64_t channel_blocks = 1;

  // Segments are contiguous in the image: kernel rows where possible, else single taps.
  int64_t segments_across = 1;  // In a kernel row.
  int64_t segments = 1;
  int64_t segment_length = 0;  // In elements.
  int64_t segment_steps = 0;

  Input input = Input::kInPlace;
  // What one block reads, in input pixels with the padding.
  int64_t input_rows = 0;
  int64_t input_columns = 0;

  bool staged() const { return input == Input::kStaged; }
  bool checks_bounds() const { return input == Input::kChecked; }
  // The last block of one row that is read in place is shorter than the others, and overlaps none.
  bool short_last_block() const { return one_row && !staged(); }
  int64_t block_pixels() const { return block_rows * block_columns; }
  // How many pixels are cut into tiles at a time.
  int64_t run_pixels() const { return schedule.cross_rows() != 0 ? block_pixels() : block_columns; }
  int64_t steps() const { return segments * segment_steps; }
  // Where in its segment a step reads.
  int64_t StepOffset(int64_t step) const {
    return std::min(step * dot.depth, std::max<int64_t>(segment_length - dot.depth, 0));
  }

  std::string algorithm() const override { return "gemm"; }
  int64_t units() const override { return images * blocks.count * channel_blocks; }
  bool WritesOnce() const override { return short_last_block() || !blocks.overlaps(); }
  std::optional<IntList> WeightLayout() const override {
    return IntList{family, dot.lanes, dot.depth, dot.lanes_per_channel, channels.tile, segments};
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
