// What the two depthwise families share. This folder is no family itself.
//
// A depthwise filter has no depth for a dot step to sum over. So input rows are interleaved in bundles of `dot.depth`:
// each lane then holds one channel's vertical taps, and a step does a whole column of the kernel. Two output rows of a
// 3x3 kernel use all four places:
//
//                   one lane of the bundle     weights for output row 0     for output row 1
//   input row 0            x0                          w0                         0
//   input row 1            x1                          w1                         w0
//   input row 2            x2                          w2                         w1
//   input row 3            x3                          0                          w2
#pragma once

#include "src/kernels/schedule/family.h"

namespace hone::depthwise {

const Multiply& MultiplyFor(const Task& task, const Isa& isa);

struct DepthwisePlan : Plan {
  // A pair of an output row of the tile and a bundle that it reads: a column of weights in the picture.
  struct Use {
    int64_t row;
    int64_t bundle;
    IntList taps;  // The kernel row for each row of the bundle, or -1.
  };

  int64_t images = 1;
  Blocking bands;  // Of output rows. A band is cut into strips of `tile_rows`.
  // For each bundle, its input rows, counted from the first row that a strip reads.
  std::vector<IntList> bundles;
  std::vector<Use> uses;

  // Sets `dot`, all of the above, and their knobs.
  absl::Status PlanRows(const Task& task, const Isa& isa, const Schedule& wanted);

  Blocking strips() const { return Blocking::OfSize(bands.size, schedule.tile_rows()); }
  // Vectors of weights for each vector of channels. Bytes less a zero point have nine bits, and mostly take two.
  double WeightVectors(const Task& task) const;
  // Each value that finds no register is stored and loaded again.
  double SpillCycles(double live_values) const;

  bool WritesOnce() const override { return false; }
  bool ReadsAnyView() const override { return true; }
  std::optional<Schedule> ScheduleForBands(const Task&) const override {
    return WithThinBlocks(schedule, std::max(schedule.tile_rows(), 2U));
  }
  std::optional<UnitRows> unit_rows() const override { return UnitRows{bands}; }

 protected:
  // For a block with these columns and channels.
  LoopProfile LoopsOver(const Task& task, const Blocking& columns, int64_t block_channels,
                        const ChannelTiling& channels) const;
  // The first sentences of a description. `where` is where rows are interleaved.
  std::vector<std::string> DescribeTile(int64_t tile_channels, const char* where) const;
};

// The knobs of both families.
std::vector<KnobValues> CommonKnobs(const Task& task, const Isa& isa);

}  // namespace hone::depthwise
