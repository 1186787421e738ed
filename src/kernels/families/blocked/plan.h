// Dense layers on float32 whose weights have 4 or 8 bits, and a scale for each block of inputs.
//
// Each 32-bit lane of a vector of packed weights is a *word* of one channel. Shifting and masking a word gives the
// operand of one dot step after another. With 4 bits, and inputs 0 to 7:
//
//   bits                        31..28  27..24  23..20  19..16  15..12  11..8  7..4  3..0
//   float32, 8 steps of 1         7       6       5       4       3      2      1     0
//   byte dots, 2 steps of 4       7       3       6       2       5      1      4     0
//
// Byte dots are for tasks that round their input. A block's sums stay in registers, and are then scaled and added to
// the totals in scratch memory. With many rows it pays to turn a stretch of weights into float32 once for all of them.
#pragma once

#include "src/kernels/schedule/family.h"

namespace hone::blocked {

struct BlockedPlan : Plan {
  Blocking rows;                // `block_rows` counts granules of rows.
  int64_t tile_channels = 0;    // The last channel tile is filled up with zeros.
  int64_t tiles = 1;            // Of channels.
  int64_t tiles_per_block = 1;  // In a unit.
  int64_t channel_blocks = 1;

  int64_t bits = 8;
  int64_t block = 1;   // Inputs that share a scale here. A very long block of the task is cut into several.
  int64_t blocks = 1;  // Along the reduction.
  // Blocks that are turned into float32 at a time, or 0 if the weights are unpacked in registers.
  int64_t staged_blocks = 0;

  bool on_bytes() const { return IsByte(dot.operand()); }
  // AMX then takes whole tiles of rows, and vectors the rest.
  bool on_tiles() const { return dot.multiply.on_tiles; }
  const Multiply& vector_multiply() const { return on_tiles() ? kVpdpbusd : dot.multiply; }
  int64_t row_granule() const { return on_tiles() ? kTileRows : schedule.tile_pixels(); }
  int64_t word_inputs() const { return 32 / bits; }
  int64_t word_steps() const { return word_inputs() / dot.depth; }
  int64_t block_words() const { return CeilDiv(block, word_inputs()); }
  int64_t padded_block() const { return block_words() * word_inputs(); }
  // Where in its word the weight of an input lies.
  int64_t BitOf(int64_t input) const {
    return input % dot.depth * (32 / dot.depth) + input % word_inputs() / dot.depth * bits;
  }
  // Added to each stored weight, where a mask unpacks it or the dot step takes it without a sign.
  int64_t weight_offset() const {
    return on_bytes() && (bits == 4 || !IsSigned(dot.operand())) ? int64_t{1} << (bits - 1) : 0;
  }

  std::string algorithm() const override {
    return on_tiles() ? "blocked-amx" : staged_blocks == 0 ? "blocked" : "blocked-staged";
  }
  int64_t units() const override { return rows.count * channel_blocks; }
  bool WritesOnce() const override { return !rows.overlaps(); }
  std::optional<IntList> WeightLayout() const override {
    return IntList{schedule.algorithm(), dot.depth, tile_channels, block};
  }
  LoopProfile Loops(const Task& task) const override;
  std::vector<std::string> Describe(const Task& task) const override;

 protected:
  Estimate EstimateAllUnits(const Task& task) const override;
};

// A byte dot instruction if the task and the ISA allow one.
Multiply MultiplyFor(const Task& task, const Isa& isa);
bool CanUseTiles(const Task& task, const Isa& isa);

absl::StatusOr<std::unique_ptr<Plan>> MakeBlockedPlan(const Task& task, const Isa& isa, const Schedule& wanted);

}  // namespace hone::blocked
