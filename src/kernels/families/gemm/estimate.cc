// What a gemm plan costs.
#include <cmath>

#include "src/kernels/families/gemm/plan.h"

namespace hone::gemm {
namespace {

// Of a vector operation: widening a panel mostly runs on a port that multiplying leaves free.
constexpr double kWideningCost = 0.3;
// Two shuffles and an addition make one vector of two whose channels take two lanes each.
constexpr double kJoinOperations = 3;

// On Arm, a load that repeats an element, or that fills half a register, takes a vector pipe too.
double LaneMoves(const GemmPlan& plan, double pixels) {
  if (plan.dot.multiply.kind == Multiply::kSdot) return plan.steps_in_load() == 1 ? pixels : 0;
  return plan.dot.pixels() == 2 && !plan.paired ? std::ceil(pixels / 2) : 0;
}

// One dot step of a register tile. `streaming` is what fetching its weights from L2 takes.
double StepCycles(const GemmPlan& plan, double pixels, double vectors, double streaming) {
  const Dot& dot = plan.dot;
  const double multiplied_pixels = std::ceil(pixels / Real(dot.pixels())) * Real(dot.pixels());
  const double operations = multiplied_pixels * vectors * Real(dot.multiply.instructions) +
                            (dot.operand() == DType::kInt16 ? kWideningCost * vectors : 0) + LaneMoves(plan, pixels);
  const double loads = pixels / Real(plan.steps_in_load()) + vectors;
  const double issued = operations + pixels + vectors + 2.0 / plan.schedule.unroll();
  const double bound = std::max({operations / kVectorPorts, loads / kLoadPorts,
                                 kDotLatency / Real(dot.multiply.instructions), issued / kIssueWidth, streaming});
  // What does not set the bound still gets in the way a little.
  return bound + 0.05 * loads + 0.05 * streaming;
}

}  // namespace

Estimate GemmPlan::EstimateAllUnits(const Task& task) const {
  const Schedule& s = schedule;
  const double vector_bytes = Real(dot.elements()) * (IsFloat(task) ? 4 : 1);
  const double tile_weights = Real(steps()) * s.tile_vectors() * vector_bytes;
  const double block_input = Real(input_rows * input_columns * task.input_channels()) * Real(SizeOf(dot.operand()));
  const double pixel_blocks = Real(images * blocks.count);

  Estimate cost = {.accumulators = Real(int64_t{s.tile_pixels()} * s.tile_vectors())};
  cost.tile_bytes = s.channel_tiles_outer() != 0 ? tile_weights : tile_weights * Real(tiles_per_block);
  cost.block_bytes = block_input + tile_weights * Real(tiles_per_block);
  const double runs = pixel_blocks * Real(task.groups()) * Ratio(block_pixels(), run_pixels());
  const double addressing = (checks_bounds() ? 2 * Real(segments) : 0) + (s.cross_rows() != 0 ? 2 : 0);
  ForEachTileSize(run_pixels(), s.tile_pixels(), [&](double pixels, double pixel_tiles) {
    ForEachTileSize(channels.channels(), channels.tile, [&](double tile_channels, double channel_tiles) {
      const double vectors = std::ceil(tile_channels / Real(dot.lanes));
      const double tiles = runs * pixel_tiles * channel_tiles;
      const double streaming = cost.tile_bytes > kNominalL1Bytes ? vectors * vector_bytes / kL2BytesPerCycle : 0;
      cost.multiply += tiles * Real(steps()) * StepCycles(*this, pixels, vectors, streaming);
      const double results = std::ceil(pixels * vectors / Real(dot.lanes_per_channel));
      const double stored_runs = tile_channels == Real(task.output_channels()) ? 0 : pixels;
      cost.epilogue += tiles * (EpilogueCycles(task, results, stored_runs) +
                                kJoinOperations * (pixels * vectors - results) / kVectorPorts);
      cost.overhead += tiles * (8 + Real(segments) + pixels * addressing);
    });
  });

  const double passes = pixel_blocks * (s.channel_blocks_outer() != 0 ? Real(channel_blocks) : 1);
  if (staged()) cost.staging = passes * block_input / Real(dot.sum_lanes() * 2) * (paired ? 2.5 : 1);
  if (task.weight_zero_point()) {
    const double summing_a_window = 4 + Ratio(steps() * dot.lanes_per_channel, dot.sum_lanes());
    cost.staging += passes * Real(block_pixels() * task.groups()) * summing_a_window;
  }
  return cost;
}

LoopProfile GemmPlan::Loops(const Task&) const {
  return {.steps = steps(),
          .run_pixels = run_pixels(),
          .block_pixels = block_pixels(),
          .block_channels = tiles_per_block * channels.tile,
          .channels = channels,
          .repeated_work = short_last_block() ? 1 : blocks.repeats(),
          .unrolled_steps = schedule.unroll() + segment_steps % schedule.unroll()};
}

}  // namespace hone::gemm
