// What a blocked plan costs.
#include "src/kernels/families/blocked/plan.h"

namespace hone::blocked {
namespace {

constexpr double kTileMultiplyCycles = 16;
// Storing a tile of sums, and converting, scaling and adding its rows.
constexpr double kTileScalingCycles = 16 + 24;
constexpr double kTileSetUpCycles = 200;

// Vector operations that make one operand of a dot step from a word.
double UnpackingOperations(const Task& task, const BlockedPlan& plan) {
  if (plan.on_bytes()) return plan.bits == 4 ? 1.5 : 0;
  return task.weight_zero_point() ? 4 : 3;
}

}  // namespace

Estimate BlockedPlan::EstimateAllUnits(const Task& task) const {
  const double vectors = schedule.tile_vectors();
  const double steps = Real(blocks * block_words() * word_steps());
  const double passes = Real(rows.count * tiles);
  const double instructions = Real(dot.multiply.instructions);
  const double unpacking = UnpackingOperations(task, *this) * vectors;
  const double row_bytes = Real(blocks * padded_block() * SizeOf(dot.operand()));

  Estimate cost = {.accumulators = schedule.tile_pixels() * vectors};
  cost.tile_bytes = staged_blocks == 0 ? Real(blocks * block_words() * tile_channels * 4)
                                       : Real(staged_blocks * padded_block() * tile_channels * 4);
  cost.block_bytes = Real(rows.size) * row_bytes + cost.tile_bytes;
  const double streaming =
      staged_blocks != 0 && cost.tile_bytes > 0.75 * kNominalL1Bytes ? Real(tile_channels) * 4 / kL2BytesPerCycle : 0;
  const double updates = Real(staged_blocks == 0 ? blocks : CeilDiv(blocks, staged_blocks));
  const int64_t rows_on_tiles = on_tiles() ? rows.size / kTileRows * kTileRows : 0;
  if (on_tiles()) {
    const double multiplies = Real(CeilDiv(block, kTileRowBytes));
    const double sums = passes * vectors * Real(blocks * rows_on_tiles / kTileRows);
    cost.multiply += sums * multiplies * kTileMultiplyCycles;
    cost.epilogue += sums * kTileScalingCycles;
    cost.overhead += passes * (steps * (unpacking + 2 * vectors) / kVectorPorts + kTileSetUpCycles);
  }
  ForEachTileSize(rows.size - rows_on_tiles, schedule.tile_pixels(), [&](double pixels, double count) {
    const double operations = pixels * vectors * instructions + (staged_blocks == 0 ? unpacking : 0);
    const double loads = pixels + vectors / (staged_blocks == 0 ? Real(word_steps()) : 1);
    const double step =
        std::max({operations / kVectorPorts, loads / kLoadPorts, kDotLatency / instructions, streaming});
    cost.multiply += passes * count * steps * (step + 0.05 * loads);
    cost.epilogue += passes * count * updates * pixels * vectors * (on_bytes() ? 3 : 2) / kVectorPorts;
    cost.overhead += passes * count * updates * 4;
  });
  cost.staging = Real(rows.count * rows.size * blocks) * (task.rounds_input() ? 12 : 2) * Ratio(padded_block(), 32);
  if (staged_blocks != 0) cost.staging += passes * steps * (unpacking + vectors) / kVectorPorts;
  return cost;
}

LoopProfile BlockedPlan::Loops(const Task& task) const {
  return {.steps = blocks * block_words() * word_steps(),
          .run_pixels = rows.size,
          .block_pixels = rows.size,
          .block_channels = tiles_per_block * tile_channels,
          .channels = ChannelTiling::Make(task.output_channels(), tile_channels),
          .repeated_work = rows.repeats(),
          .unrolled_steps = word_steps()};
}

}  // namespace hone::blocked
