// What a plan with short sums costs, on values like those of trained models.
#include <cmath>

#include "src/kernels/families/short_sums/plan.h"

namespace hone::short_sums {
namespace {

// Runs of trained layers mostly pass at this length. A longer span gains where it passes whole, and loses where one
// large value shortens all its runs.
constexpr double kUsualRunLength = 48;
constexpr int64_t kBestSpanLength = 128;
constexpr double kStepsWithHighParts = 0.05;
// For each vector of inputs. Layers with few channels lose most to outliers, so this counts those too.
constexpr double kStagingOperations = 28;
constexpr double kTileOverheadCycles = 40;
constexpr double kSamplingCycles = 120;
constexpr double kL3BytesPerCycle = 16;

double StepCycles(const ShortSumsPlan& plan, double pixels, double vectors, double streamed_bytes) {
  const double loads = pixels + vectors;
  const double operations = pixels * vectors * Real(plan.dot.multiply.instructions);
  const double streaming = streamed_bytes / kL2BytesPerCycle;
  return std::max({operations / kVectorPorts, loads / kLoadPorts, streaming}) + 0.05 * loads + 0.05 * streaming;
}

}  // namespace

Estimate ShortSumsPlan::EstimateAllUnits(const Task& task) const {
  const Schedule& s = schedule;
  const double all_steps = Real(turns() * steps_in_turn());
  const double vector_bytes = Real(dot.lanes * 4);
  const double padded_depth = Real(turns() * kTurnInputs);
  const double runs =
      padded_depth / std::min(Real(s.run_length()), kUsualRunLength) * (s.run_length() > kBestSpanLength ? 1.1 : 1);
  const double pixel_blocks = Real(images * blocks.count * task.groups());
  const double block_input = Real(block_pixels()) * padded_depth;

  Estimate cost = {.tile_bytes = padded_depth * Real(channels.tile),
                   .accumulators = Real(int64_t{s.tile_pixels()} * s.tile_vectors())};
  cost.block_bytes = block_input + cost.tile_bytes * Real(tiles_per_block);
  const auto add_blocks = [&](int64_t pixels_in_block, double count) {
    ForEachTileSize(channels.channels(), channels.tile, [&](double tile_channels, double channel_tiles) {
      const double vectors = std::ceil(tile_channels / Real(dot.lanes));
      cost.staging += count * channel_tiles * all_steps * vectors * 2 / kVectorPorts;  // Summing the weights.
      ForEachTileSize(pixels_in_block, s.tile_pixels(), [&](double pixels, double pixel_tiles) {
        const double tiles = count * pixel_tiles * channel_tiles;
        const double streamed = (cost.tile_bytes > kNominalL1Bytes ? vectors * Real(dot.elements()) : 0) +
                                (block_input > 0.5 * kNominalL1Bytes ? pixels * Real(dot.depth) : 0);
        cost.multiply += tiles * all_steps * (1 + kStepsWithHighParts) * StepCycles(*this, pixels, vectors, streamed);
        cost.multiply += tiles * runs * (pixels * vectors * 2.5 / kVectorPorts + 2);
        const double stored_runs = tile_channels == Real(task.output_channels()) ? 0 : pixels;
        cost.epilogue += tiles * (EpilogueCycles(task, pixels * vectors, stored_runs) + pixels * vectors / 2);
        cost.overhead += tiles * kTileOverheadCycles;
      });
    });
  };
  if (one_row) {
    ForEachTileSize(blocks.total, blocks.size, [&](double pixels, double count) {
      add_blocks(static_cast<int64_t>(pixels), count * Real(task.groups()));
    });
  } else {
    add_blocks(block_pixels(), pixel_blocks);
  }

  const bool stages_again = s.channel_blocks_outer() != 0 || task.groups() > 1;
  const double passes = pixel_blocks * (stages_again ? Real(channel_blocks) : 1);
  const double staged_pixels = Real(pixel_tiles() * s.tile_pixels());
  const double operations = kStagingOperations + (one_row ? 0 : 3) + (task.weight_zero_point() ? 3 : 0);
  const double gathering = segments > 1 ? 4 + Real(segments) : 0;
  cost.staging += passes * (kSamplingCycles + staged_pixels * (gathering + std::ceil(padded_depth / vector_bytes) *
                                                                               operations / kVectorPorts));
  // What outgrows the L2 cache comes from L3 again, and prefetching hides most of that.
  const double weight_bytes = padded_depth * Real(channels.channels());
  if (weight_bytes > 0.5 * kNominalL2Bytes) cost.overhead += 0.3 * pixel_blocks * weight_bytes / kL3BytesPerCycle;
  if (block_input > 0.5 * kNominalL2Bytes)
    cost.overhead += 0.3 * pixel_blocks * Real(channels.tiles()) * block_input / kL3BytesPerCycle;
  return cost;
}

LoopProfile ShortSumsPlan::Loops(const Task&) const {
  constexpr int64_t kOperationsForStagingAPixel = 50;
  return {.steps = turns() * steps_in_turn(),
          .run_pixels = block_pixels(),
          .block_pixels = block_pixels(),
          .block_channels = tiles_per_block * channels.tile,
          .channels = channels,
          .repeated_work = one_row ? 1 : blocks.repeats(),
          .unrolled_steps = steps_in_turn() + 4,
          .other_operations = kOperationsForStagingAPixel * schedule.tile_pixels()};
}

}  // namespace hone::short_sums
