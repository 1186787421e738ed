// conv2d and dense on AMX's tiles. A tile of activations has a pixel in each row, and one step of its window in the
// row's bytes. Up to four tiles of sums form a grid, which shares its operands:
//
//                       weights 0    weights 1       16 channels each
//   pixels  0 to 15     sums 0       sums 1
//   pixels 16 to 31     sums 2       sums 3
//
// A window is cut into segments, which are contiguous in memory, and those into steps of equal length. Where a step
// holds more than new inputs, the other places get weights of 0. With 24 channels and a kernel row a, b, c:
//
//   aligned     | a 24, unused 8 | b 24, unused 8 | c 24, unused 8 |      3 segments of one 24-byte step
//   dense       | a 24  b 24  c 24 |                                      1 segment of two 36-byte steps
//   gathered    | all 9 taps, copied for each pixel: 216, unused 40 |     1 segment of four 64-byte steps
#pragma once

#include "src/kernels/families/amx/lattice.h"
#include "src/kernels/schedule/family.h"
#include "src/kernels/schedule/matrix_plan.h"

namespace hone::amx {

inline constexpr int64_t kMaxGridTiles = 4;  // The other registers hold operands.
inline constexpr int64_t kChannelsInTile = kTileRowBytes / 4;

// Rows of pixels from which windows are read: the input, or a block's copy in scratch memory.
struct Source {
  bool in_place = false;
  int64_t pixel_bytes = 0;
  int64_t row_pixels = 0;
  Lattice lattice;    // Of the block's windows.
  int64_t pitch = 0;  // Bytes from one place of the lattice to the next.
};

struct AmxPlan : MatrixPlan {
  int64_t pixel_bytes = 0;   // From one pixel to the next where tiles read them. A gathered window counts as one.
  int64_t segment_room = 0;  // What may be read from a segment's start.
  int64_t step_bytes = 0;

  bool gathers() const { return schedule.gather_windows() != 0; }
  int64_t tile_pixels() const { return schedule.tile_pixels(); }
  int64_t grid_rows() const { return schedule.grid_rows(); }
  // Rows of a tile of weights, each of which is a panel of the packed layout.
  int64_t panels_per_step() const { return step_bytes / dot.depth; }
  // Where in its segment a step reads. The last is moved back rather than read past the room.
  int64_t StepOffset(int64_t step) const {
    return std::min(step * step_bytes, std::max<int64_t>(segment_room - step_bytes, 0));
  }
  // Whether a step is the first to read this byte of its segment.
  bool IsNew(int64_t step, int64_t byte) const { return byte >= step * step_bytes && byte < segment_length; }

  // An input in a view that does not suit is staged, and the packed weights stay the same.
  Source SourceFor(const Task& task, const View& view, bool must_stage = false) const;

  std::string algorithm() const override { return "amx"; }
  bool WritesOnce() const override { return true; }
  std::optional<IntList> WeightLayout() const override {
    return IntList{schedule.algorithm(), channels.tile, segments, segment_room, step_bytes};
  }
  std::optional<View> WantedInputView(const Task& task) const override;
  bool ReadsAnyView() const override { return true; }
  bool ReadsInPlace(const Task& task, const View& view) const override { return SourceFor(task, view).in_place; }
  bool WritesAroundHalos() const override { return true; }
  LoopProfile Loops(const Task& task) const override;
  std::vector<std::string> Describe(const Task& task) const override;
  std::optional<Schedule> ScheduleForBands(const Task& task) const override;
  std::optional<UnitRows> unit_rows() const override { return UnitRows{blocks, one_row}; }

 protected:
  Estimate EstimateAllUnits(const Task& task) const override;
};

absl::StatusOr<std::unique_ptr<AmxPlan>> MakeAmxPlan(const Task& task, const Isa& isa, const Schedule& wanted);

}  // namespace hone::amx
