#include <algorithm>

#include "src/schedule/planners.h"

namespace hone {
namespace {

constexpr int64_t kMaxPrefetch = 4096;
constexpr int64_t kMaxUnroll = 16;
constexpr int64_t kMaxCrossingPixels = 12;  // Each takes a general register.

absl::Status PlanGemmPixels(const Task& task, const Schedule& wanted, GemmPlan& plan) {
  const Task::Axis& h = task.height();
  const Task::Axis& w = task.width();
  const bool padded = IsPadded(h) || IsPadded(w);
  plan.one_row = std::max({h.kernel(), w.kernel(), h.stride(), w.stride()}) == 1 && !padded &&
                 task.input_layout() == Task::NHWC && task.output_layout() == Task::NHWC;
  if (plan.one_row) {
    plan.blocks = Blocking::Make(task.batch() * h.size() * w.size(), wanted.block_rows(), wanted.tile_pixels());
    plan.block_columns = plan.blocks.size;
  } else {
    plan.blocks = Blocking::Make(OutputHeight(task), wanted.block_rows());
    plan.images = task.batch();
    plan.block_rows = plan.blocks.size;
    plan.block_columns = OutputWidth(task);
  }
  Schedule& s = plan.schedule;
  s.set_block_rows(plan.blocks.count == 1 ? 0
                                          : Knob(CeilDiv(plan.blocks.size, plan.one_row ? wanted.tile_pixels() : 1)));
  s.set_cross_rows(wanted.cross_rows() != 0 && plan.block_rows > 1 && plan.block_columns % wanted.tile_pixels() != 0);
  s.set_tile_pixels(Knob(std::min<int64_t>(wanted.tile_pixels(), plan.run_pixels())));

  const int64_t group_inputs = task.input_channels() / task.groups();
  const bool rows_are_contiguous = w.dilation() == 1 && task.groups() == 1;
  const int64_t direct_length = group_inputs * (rows_are_contiguous && !padded ? w.kernel() : 1);
  plan.staged = wanted.stage_input() != 0 || task.input_layout() == Task::NCHW ||
                ToDType(task.input_type()) != plan.dot.operand || direct_length < plan.dot.depth;
  plan.checks_bounds = padded && !plan.staged;
  plan.staged_rows = plan.one_row ? 1 : InputsFor(h, plan.block_rows);
  plan.staged_columns = plan.one_row ? plan.block_columns : InputsFor(w, plan.block_columns);
  s.set_stage_input(plan.staged);

  plan.segments_across = rows_are_contiguous && !plan.checks_bounds ? 1 : w.kernel();
  plan.segments = h.kernel() * plan.segments_across;
  plan.segment_length = group_inputs * w.kernel() / plan.segments_across;
  plan.segment_steps = CeilDiv(plan.segment_length, plan.dot.depth);
  if ((s.cross_rows() != 0 || plan.checks_bounds) && s.tile_pixels() > kMaxCrossingPixels) {
    return Invalid("a tile of ", s.tile_pixels(), " separate pixels needs too many address registers");
  }
  return plan.staged
             ? CheckScratch({plan.staged_rows, plan.staged_columns, task.input_channels(), SizeOf(plan.dot.operand)})
             : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> PlanGemm(const Task& task, const Dot& dot, const Schedule& wanted) {
  GemmPlan plan = {.dot = dot};
  HONE_RETURN_IF_ERROR(PlanGemmPixels(task, wanted, plan));
  Schedule& s = plan.schedule;
  const int64_t outputs = task.output_channels() / task.groups();
  const int64_t pixels = s.tile_pixels();
  const int64_t vectors = std::min<int64_t>(wanted.tile_vectors(), CeilDiv(outputs, dot.lanes));
  // The shorter side of the tile is held in registers while the longer one streams past.
  const int64_t rows = CeilDiv(pixels, dot.pixels);
  if (const int64_t columns = vectors * dot.pixels; rows * columns + std::min(rows, columns) + 1 > dot.free_registers) {
    return Invalid("a tile of ", pixels, " pixels by ", vectors, " vectors needs too many registers");
  }
  plan.channels = ChannelTiling::Make(outputs, vectors * dot.lanes);
  const Blocking channel_blocks =
      Blocking::Make(plan.channels.tiles(), task.output_layout() == Task::NCHW ? 0 : wanted.block_channels());
  plan.tiles_per_block = channel_blocks.size;
  plan.channel_blocks = channel_blocks.count;

  s.set_vector_bits(wanted.vector_bits());
  s.set_tile_vectors(Knob(vectors));
  s.set_lanes_per_channel(dot.spread == 1 ? 0 : Knob(dot.spread));
  s.set_block_channels(plan.channel_blocks == 1 ? 0 : Knob(plan.tiles_per_block));
  s.set_channel_tiles_outer(wanted.channel_tiles_outer() != 0 && plan.tiles_per_block > 1 &&
                            plan.block_pixels() > pixels);
  s.set_prefetch_next_tile(wanted.prefetch_next_tile() != 0 && s.channel_tiles_outer() != 0);
  s.set_channel_blocks_outer(wanted.channel_blocks_outer() != 0 && plan.channel_blocks > 1 &&
                             plan.images * plan.blocks.count > 1);
  const int64_t most_unroll = std::min(kMaxUnroll, kMaxUnrolledDots / (pixels * vectors));
  int64_t unroll = std::clamp<int64_t>(wanted.unroll(), 1, most_unroll);
  // A loop of one turn, and the steps left over, are the whole segment unrolled.
  if (wanted.prefetch() == 0 && 2 * unroll > plan.segment_steps)
    unroll = std::clamp<int64_t>(plan.segment_steps, unroll, most_unroll);
  s.set_unroll(Knob(unroll >= plan.steps() ? plan.steps() : std::min(unroll, plan.segment_steps)));
  s.set_prefetch(s.unroll() >= plan.segment_steps ? 0 : Knob(std::min<int64_t>(wanted.prefetch(), kMaxPrefetch)));
  return plan;
}

}  // namespace hone
