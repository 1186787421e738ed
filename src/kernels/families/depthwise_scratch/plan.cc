#include "src/kernels/families/depthwise_scratch/plan.h"

#include <cmath>

#include "src/base/text.h"

namespace hone::depthwise_scratch {
namespace {

void PlanChannels(const Task& task, const Schedule& wanted, ScratchPlan& plan) {
  Schedule& s = plan.schedule;
  const int64_t channels = task.output_channels();
  const int64_t tile = s.tile_vectors() * plan.dot.lanes;
  // Staging and an NCHW output work on all channels at once.
  const bool can_block = task.output_layout() == Task::NHWC && !plan.staged;
  int64_t tiles = can_block ? std::min<int64_t>(wanted.block_channels(), channels / tile) : 0;
  while (tiles > 0 && channels % (tiles * tile) != 0) --tiles;
  plan.block_channels = tiles == 0 ? channels : tiles * tile;
  plan.channel_blocks = channels / plan.block_channels;
  plan.channels = ChannelTiling::Make(plan.block_channels, tile);
  s.set_block_channels(plan.channel_blocks == 1 ? 0 : Knob(tiles));
  s.set_channel_blocks_outer(wanted.channel_blocks_outer() != 0 && plan.channel_blocks > 1 &&
                             plan.images * plan.bands.count > 1);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Plan>> MakeScratchPlan(const Task& task, const Isa& isa, const Schedule& wanted) {
  ScratchPlan plan;
  HONE_RETURN_IF_ERROR(plan.PlanRows(task, isa, wanted));
  Schedule& s = plan.schedule;
  const Dot& dot = plan.dot;
  const int64_t channels = task.output_channels();
  const int64_t rows = s.tile_rows();
  const int64_t pixels = std::min<int64_t>(wanted.tile_pixels(), OutputWidth(task));
  const int64_t vectors = std::min<int64_t>(wanted.tile_vectors(), CeilDiv(channels, dot.lanes));
  if (rows * pixels * vectors + 4 > dot.free_registers) {
    return Invalid("a tile of ", rows, " rows by ", pixels, " pixels by ", vectors,
                   " vectors needs too many registers");
  }
  s.set_tile_pixels(Knob(pixels));
  s.set_tile_vectors(Knob(vectors));

  plan.columns = Blocking::Make(OutputWidth(task), wanted.block_columns(), pixels);
  s.set_block_columns(plan.columns.count == 1 ? 0 : Knob(plan.columns.size / pixels));
  plan.span = InputsFor(task.width(), plan.columns.size);
  plan.staged = task.input_layout() == Task::NCHW || channels != task.input_channels();
  plan.staged_rows = InputsFor(task.height(), plan.bands.size);
  PlanChannels(task, wanted, plan);
  HONE_RETURN_IF_ERROR(CheckScratch({std::ssize(plan.bundles) + 1, plan.span, channels, 4}));
  if (plan.staged)
    HONE_RETURN_IF_ERROR(CheckScratch({plan.staged_rows, task.width().size(), channels, SizeOf(dot.operand())}));

  const int64_t tile_weights = std::ssize(plan.uses) * task.width().kernel() * vectors;
  plan.unroll_taps = tile_weights * pixels <= kMaxUnrolledDots;
  s.set_hold_weights(wanted.hold_weights() != 0 && plan.unroll_taps && plan.columns.size >= 2 * pixels &&
                     tile_weights + rows * pixels + 4 <= dot.free_registers);
  return std::make_unique<ScratchPlan>(std::move(plan));
}

Estimate ScratchPlan::EstimateAllUnits(const Task& task) const {
  const Schedule& s = schedule;
  const WindowAxis width = ToWindow(task.width());
  const double rows = s.tile_rows();
  const double bundle_count = Real(std::ssize(bundles));
  const double weights = WeightVectors(task);
  const double all_strips = Real(units() * columns.count * strips().count);

  Estimate cost = {.accumulators = rows * s.tile_pixels() * s.tile_vectors()};
  cost.tile_bytes = bundle_count * Real(span * block_channels * 4);
  cost.block_bytes = cost.tile_bytes * 1.5 + (weights + 2) * Real(block_channels * 4);
  ForEachTileSize(columns.size, s.tile_pixels(), [&](double pixels, double pixel_tiles) {
    ForEachTileSize(block_channels, channels.tile, [&](double tile_channels, double channel_tiles) {
      const double vectors = std::ceil(tile_channels / Real(dot.lanes));
      const double tiles = all_strips * pixel_tiles * channel_tiles;
      const double input_columns =
          std::min((pixels - 1) * Real(width.stride) + Real(width.extent()), pixels * Real(width.kernel));
      const double loads = vectors * (bundle_count * input_columns + (s.hold_weights() != 0 ? 0 : weights + 2));
      const double operations = vectors * pixels * weights * Real(dot.multiply.instructions);
      cost.multiply += tiles * (operations / kVectorPorts + 0.5 * loads / kLoadPorts);
      const double stored_runs = tile_channels == Real(task.output_channels()) ? rows : rows * pixels;
      cost.epilogue += tiles * EpilogueCycles(task, rows * pixels * vectors, stored_runs);
      // On Arm, a run of four bytes takes lane moves to store.
      if (dot.multiply.is_arm() && vectors == 1) cost.epilogue += tiles * 3 * stored_runs;
      // On Arm, the results of earlier vectors wait in registers, and the next one's weights are loaded early.
      const double waiting = dot.multiply.is_arm() ? (vectors - 1) * (rows * pixels + 3) : 0;
      const double live_values = rows * pixels + std::min(weights, 2 * pixels) + 2 + waiting;
      cost.overhead += tiles * (3 + vectors * SpillCycles(live_values) * 2);
    });
  });

  // Without channel blocks, a row is interleaved as one run.
  const int64_t chunk = std::max<int64_t>(dot.elements(), 16);
  const int64_t chunks =
      channel_blocks == 1 ? CeilDiv(span * block_channels, chunk) : span * CeilDiv(block_channels, chunk);
  const double cycles_a_vector = cost.block_bytes > kNominalL1Bytes ? 5 : 3;
  cost.staging = all_strips * bundle_count * Real(chunks * chunk) / Real(dot.lanes) * cycles_a_vector;
  const double holding = s.hold_weights() != 0 ? weights * s.tile_vectors() / kLoadPorts : 0;
  cost.overhead += all_strips * (30 + Real(channels.tiles()) * (8 + holding));
  return cost;
}

std::vector<std::string> ScratchPlan::Describe(const Task& task) const {
  std::vector<std::string> words = DescribeTile(std::min(channels.tile, task.output_channels()), "scratch memory");
  if (schedule.block_columns() != 0)
    words.push_back(absl::StrCat("They are interleaved for ", Count(columns.size, "output column"), " at a time."));
  words.push_back(DescribeUnits(Count(bands.size, "output row"), block_channels, channel_blocks));
  return words;
}

}  // namespace hone::depthwise_scratch
