#include <algorithm>
#include <set>

#include "src/schedule/planners.h"

namespace hone {
namespace {

constexpr int64_t kMaxDepthwiseRows = 4;

void PlanBundles(const Task::Axis& height, int64_t tile_rows, DepthwisePlan& plan) {
  std::set<int64_t> rows;
  for (int64_t i = 0; i < tile_rows * height.kernel(); ++i)
    rows.insert(i % tile_rows * height.stride() + i / tile_rows * height.dilation());
  for (const int64_t row : rows) {
    if (plan.bundles.empty() || std::ssize(plan.bundles.back()) == plan.dot.depth) plan.bundles.emplace_back();
    plan.bundles.back().push_back(row);
  }
  for (int64_t bundle = 0; bundle < std::ssize(plan.bundles); ++bundle) {
    for (int64_t row = 0; row < tile_rows; ++row) {
      DepthwisePlan::Use use = {row, bundle, {}};
      for (const int64_t input_row : plan.bundles[bundle]) {
        const int64_t below = input_row - row * height.stride();
        const bool is_tap = below >= 0 && below % height.dilation() == 0 && below / height.dilation() < height.kernel();
        use.taps.push_back(is_tap ? below / height.dilation() : -1);
      }
      if (std::ranges::max(use.taps) >= 0) plan.uses.push_back(use);
    }
  }
}

absl::StatusOr<Plan> PlanDepthwiseInRegisters(const Task& task, const Dot& dot, const Schedule& wanted) {
  DepthwisePlan plan = {.dot = dot, .images = task.batch(), .block_channels = task.output_channels()};
  const int64_t parts = wanted.row_parts();
  const int64_t chunk = dot.elements() / parts;
  if (!IsPowerOfTwoUpTo(parts, 4) || chunk < 16 || chunk > task.output_channels() || parts > OutputWidth(task))
    return Invalid("its rows and channels do not fill ", parts, " parts of a vector");
  plan.chunks = {task.output_channels(), chunk, CeilDiv(task.output_channels(), chunk)};
  plan.channels = {.tile = 4 * dot.lanes, .full_tiles = plan.chunks.count};
  plan.columns = {OutputWidth(task), CeilDiv(OutputWidth(task), parts), parts};
  plan.span = task.width().size();

  const int64_t rows = std::clamp<int64_t>(wanted.tile_rows(), 1, std::min(kMaxDepthwiseRows, OutputHeight(task)));
  const int64_t pixels = std::min<int64_t>(wanted.tile_pixels(), plan.columns.size);
  plan.bands = Blocking::Make(OutputHeight(task), CeilDiv(wanted.block_rows(), rows), rows);
  PlanBundles(task.height(), rows, plan);
  const int64_t tile_weights = 4 * std::ssize(plan.uses) * task.width().kernel();
  // Tiles that touch padding each have code of their own.
  const int64_t edge_tiles = CeilDiv(task.width().pad_before(), pixels) + CeilDiv(task.width().pad_after(), pixels);
  if (std::ssize(plan.bundles) * ToWindow(task.width()).extent() * 4 > 2 * dot.free_registers ||
      2 * rows * pixels > dot.free_registers || tile_weights * pixels * (edge_tiles + 2) > 2 * kMaxUnrolledDots) {
    return Invalid("its window and tile are too large to interleave in registers");
  }
  HONE_RETURN_IF_ERROR(CheckScratch({plan.span, task.output_channels()}));

  Schedule& s = plan.schedule;
  s.set_vector_bits(wanted.vector_bits());
  s.set_tile_rows(Knob(rows));
  s.set_tile_pixels(Knob(pixels));
  s.set_tile_vectors(4);
  s.set_block_rows(plan.bands.count == 1 ? 0 : Knob(plan.bands.size));
  s.set_channel_tiles_outer(wanted.channel_tiles_outer() != 0 && plan.chunks.count > 1 && plan.bands.size > rows);
  s.set_hold_weights(wanted.hold_weights() != 0 && 2 * tile_weights <= dot.free_registers);
  s.set_row_parts(Knob(parts));
  return plan;
}

}  // namespace

absl::StatusOr<Plan> PlanDepthwise(const Task& task, const Dot& dot, const Schedule& wanted) {
  if (wanted.row_parts() != 0 && CanInterleaveInRegisters(task, dot.operand))
    return PlanDepthwiseInRegisters(task, dot, wanted);
  DepthwisePlan plan = {.dot = dot, .images = task.batch()};
  const int64_t channels = task.output_channels();
  const int64_t rows = std::clamp<int64_t>(wanted.tile_rows(), 1, std::min(kMaxDepthwiseRows, OutputHeight(task)));
  const int64_t pixels = std::min<int64_t>(wanted.tile_pixels(), OutputWidth(task));
  const int64_t vectors = std::min<int64_t>(wanted.tile_vectors(), CeilDiv(channels, dot.lanes));
  if (rows * pixels * vectors + 4 > dot.free_registers) {
    return Invalid("a tile of ", rows, " rows by ", pixels, " pixels by ", vectors,
                   " vectors needs too many registers");
  }
  plan.bands = Blocking::Make(OutputHeight(task), CeilDiv(wanted.block_rows(), rows), rows);
  plan.columns = Blocking::Make(OutputWidth(task), wanted.block_columns(), pixels);
  plan.span = InputsFor(task.width(), plan.columns.size);
  plan.staged = task.input_layout() == Task::NCHW || channels != task.input_channels();
  plan.staged_rows = InputsFor(task.height(), plan.bands.size);

  const int64_t tile = vectors * dot.lanes;
  int64_t tiles = task.output_layout() == Task::NCHW || plan.staged
                      ? 0
                      : std::min<int64_t>(wanted.block_channels(), channels / tile);
  while (tiles > 0 && channels % (tiles * tile) != 0) --tiles;
  plan.block_channels = tiles == 0 ? channels : tiles * tile;
  plan.channel_blocks = channels / plan.block_channels;
  plan.channels = ChannelTiling::Make(plan.block_channels, tile);

  PlanBundles(task.height(), rows, plan);
  const int64_t tile_weights = std::ssize(plan.uses) * task.width().kernel() * vectors;
  plan.unroll_taps = tile_weights * pixels <= kMaxUnrolledDots;
  HONE_RETURN_IF_ERROR(CheckScratch({std::ssize(plan.bundles) + 1, plan.span, channels, 4}));
  if (plan.staged)
    HONE_RETURN_IF_ERROR(CheckScratch({plan.staged_rows, task.width().size(), channels, SizeOf(dot.operand)}));

  Schedule& s = plan.schedule;
  s.set_vector_bits(wanted.vector_bits());
  s.set_tile_rows(Knob(rows));
  s.set_tile_pixels(Knob(pixels));
  s.set_tile_vectors(Knob(vectors));
  s.set_block_rows(plan.bands.count == 1 ? 0 : Knob(plan.bands.size));
  s.set_block_columns(plan.columns.count == 1 ? 0 : Knob(plan.columns.size / pixels));
  s.set_block_channels(plan.channel_blocks == 1 ? 0 : Knob(tiles));
  s.set_channel_blocks_outer(wanted.channel_blocks_outer() != 0 && plan.channel_blocks > 1 &&
                             plan.images * plan.bands.count > 1);
  s.set_hold_weights(wanted.hold_weights() != 0 && plan.unroll_taps && plan.columns.size >= 2 * pixels &&
                     tile_weights + rows * pixels + 4 <= dot.free_registers);
  return plan;
}

}  // namespace hone
