// conv2d by Winograd's forms, in int16, with the bytes of the direct sum; see forms.h and exactness.h.
//
// The output is cut into patches. At each point of the form, the patches' transformed inputs times the transformed
// weights are a matrix product of their own, with a patch where gemm has a pixel.
//
//   a band of 8 x 14 output pixels, in patches of 4 x 4:          the input channels, with chunks of 64:
//
//     0 0 0 0 1 1 1 1 2 2 3 3 3 3     patch 3 is moved back       | chunk | chunk | chunk | chunk | chunk |
//     ...                             over patch 2                |        section        |    section    |
//     4 4 4 4 5 5 5 5 6 6 7 7 7 7
//     ...                                                         A chunk is multiplied at a time, and a
//   | block 0: patches 0 to 3 | block 1: patches 4 to 7 |         section's products are transformed back.
#pragma once

#include "src/kernels/families/winograd/forms.h"
#include "src/kernels/schedule/family.h"

namespace hone::winograd {

struct WinogradPlan : Plan {
  const Form* down = nullptr;
  const Form* across = nullptr;

  int64_t images = 1;
  Blocking bands;          // Of output rows. Each band's input is staged with its padding.
  Blocking patch_rows;     // Of a band's rows.
  Blocking patch_columns;  // Of output columns.
  Blocking patch_blocks;   // Of a band's patches, counted by rows. A patch block's inputs are transformed at a time.

  int64_t chunk_depth = 0;  // A multiple of the dot's depth. The last chunk is filled up with weights of 0.
  int64_t chunks = 1;
  int64_t chunks_per_section = 1;

  int64_t channel_tiles = 1;  // The last is filled up with empty lanes.
  int64_t tiles_per_block = 1;
  int64_t channel_blocks = 1;

  // The weights stay bytes, and each chunk is transformed into scratch memory before it is multiplied. That takes time
  // for each patch block, but no room in the library, and an eighth of the memory traffic.
  bool compact() const { return schedule.compact_weights() != 0; }
  int64_t points() const { return down->points() * across->points(); }
  int64_t patch_pixels() const { return down->patch_size() * across->patch_size(); }
  int64_t sections() const { return CeilDiv(chunks, chunks_per_section); }
  int64_t chunk_steps() const { return chunk_depth / dot.depth; }
  int64_t tile_channels() const { return schedule.tile_vectors() * dot.lanes; }
  // Channels that the input transform takes at a time, and the room for a chunk of them in whole vectors.
  int64_t transform_lanes() const { return std::clamp<int64_t>(PowerOfTwoFrom(chunk_depth), 8, 2 * dot.lanes); }
  int64_t chunk_slot() const { return RoundUp(chunk_depth, transform_lanes()); }
  int64_t PackedWeightBytes(const Task& task) const;

  std::string algorithm() const override;
  int64_t units() const override { return images * bands.count * channel_blocks; }
  bool WritesOnce() const override;
  int64_t ExtraWeightBytes(const Task& task) const override;
  std::optional<IntList> WeightLayout() const override {
    return IntList{schedule.algorithm(),
                   dot.lanes,
                   dot.depth,
                   tile_channels(),
                   chunk_depth,
                   compact() ? 0 : down->points(),
                   compact() ? 0 : across->points()};
  }
  double MultiplyShare(const Task& task) const override;
  bool ReadsAnyView() const override { return true; }
  LoopProfile Loops(const Task& task) const override;
  std::vector<std::string> Describe(const Task& task) const override;

 protected:
  Estimate EstimateAllUnits(const Task& task) const override;
};

// Whether patches of this size are exact, and need fewer multiplies than the direct sum.
bool PatchesPay(const Task& task, const Isa& isa, int64_t patch_size);

absl::StatusOr<std::unique_ptr<Plan>> MakeWinogradPlan(const Task& task, const Isa& isa, const Schedule& wanted);

}  // namespace hone::winograd
