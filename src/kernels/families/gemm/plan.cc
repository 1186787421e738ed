#include "src/kernels/families/gemm/plan.h"

#include "src/base/text.h"

namespace hone::gemm {
namespace {

constexpr int64_t kMaxPrefetch = 4096;
constexpr int64_t kMaxUnroll = 16;
constexpr int64_t kMaxCrossingPixels = 12;  // Each takes a general register.

absl::StatusOr<Dot> PlanDot(const Task& task, const Isa& isa, const Schedule& wanted) {
  HONE_ASSIGN_OR_RETURN(Dot dot,
                        Dot::Make(isa, IsFloat(task) ? kFloatMultiply : isa.fastest_vector_multiply(), wanted));
  if (const int64_t lanes = wanted.lanes_per_channel(); lanes > 1 && dot.depth > 1 && dot.pixels() == 1) {
    if (!IsPowerOfTwoUpTo(lanes, 4)) return Invalid("a channel cannot take ", lanes, " lanes");
    dot.lanes_per_channel = lanes;
    dot.lanes /= lanes;
    dot.depth *= lanes;
  }
  return dot;
}

void PlanPixels(const Task& task, const Schedule& wanted, GemmPlan& plan) {
  plan.CutPixels(task, wanted.block_rows(), wanted.tile_pixels());
  Schedule& s = plan.schedule;
  s.set_cross_rows(wanted.cross_rows() != 0 && plan.block_rows > 1 && plan.block_columns % wanted.tile_pixels() != 0);
  s.set_tile_pixels(Knob(std::min<int64_t>(wanted.tile_pixels(), plan.run_pixels())));
}

absl::Status PlanInput(const Task& task, const Schedule& wanted, GemmPlan& plan) {
  const Task::Axis& h = task.height();
  const Task::Axis& w = task.width();
  const bool padded = IsPadded(h) || IsPadded(w);
  const int64_t group_inputs = task.input_channels() / task.groups();
  const bool rows_are_contiguous = w.dilation() == 1 && task.groups() == 1;
  // In place, a step that is deeper than its segment would read past the tensor's end.
  const int64_t segment_in_place = group_inputs * (rows_are_contiguous && !padded ? w.kernel() : 1);
  const bool must_stage = task.input_layout() == Task::NCHW || ToDType(task.input_type()) != plan.dot.operand() ||
                          segment_in_place < plan.dot.depth;
  if (must_stage || wanted.stage_input() != 0) {
    plan.input = GemmPlan::Input::kStaged;
  } else if (padded) {
    plan.input = GemmPlan::Input::kChecked;
  }
  plan.input_rows = plan.one_row ? 1 : InputsFor(h, plan.block_rows);
  plan.input_columns = plan.one_row ? plan.block_columns : InputsFor(w, plan.block_columns);
  Schedule& s = plan.schedule;
  plan.paired = wanted.stage_input() == kStagePairs && plan.dot.pixels() == 2 && group_inputs % plan.dot.depth == 0 &&
                s.tile_pixels() % 2 == 0 && s.cross_rows() == 0;
  s.set_stage_input(plan.paired ? kStagePairs : Knob(plan.staged()));

  plan.segments_across = rows_are_contiguous && !plan.checks_bounds() ? 1 : w.kernel();
  plan.segments = h.kernel() * plan.segments_across;
  plan.segment_length = group_inputs * w.kernel() / plan.segments_across;
  plan.segment_steps = CeilDiv(plan.segment_length, plan.dot.depth);
  if ((s.cross_rows() != 0 || plan.checks_bounds()) && s.tile_pixels() > kMaxCrossingPixels)
    return Invalid("a tile of ", s.tile_pixels(), " separate pixels needs too many address registers");
  if (!plan.staged()) return absl::OkStatus();
  return CheckScratch(
      {plan.input_rows, plan.input_columns, task.input_channels(), SizeOf(plan.dot.operand()), plan.paired ? 3 : 1});
}

absl::Status PlanChannels(const Task& task, const Schedule& wanted, GemmPlan& plan) {
  Schedule& s = plan.schedule;
  const int64_t outputs = task.output_channels() / task.groups();
  const int64_t vectors = std::min<int64_t>(wanted.tile_vectors(), CeilDiv(outputs, plan.dot.lanes));
  HONE_RETURN_IF_ERROR(plan.dot.CheckTileFits(s.tile_pixels(), vectors));
  plan.CutChannels(task, wanted, vectors);

  s.set_channel_tiles_outer(wanted.channel_tiles_outer() != 0 && plan.tiles_per_block > 1 &&
                            plan.block_pixels() > s.tile_pixels());
  s.set_prefetch_next_tile(wanted.prefetch_next_tile() != 0 && s.channel_tiles_outer() != 0);
  return absl::OkStatus();
}

void PlanReductionLoop(const Schedule& wanted, GemmPlan& plan) {
  Schedule& s = plan.schedule;
  const int64_t most_unroll = std::min(kMaxUnroll, kMaxUnrolledDots / (int64_t{s.tile_pixels()} * s.tile_vectors()));
  int64_t unroll = std::clamp<int64_t>(wanted.unroll(), 1, most_unroll);
  // A loop of one turn, and the steps left over, are the whole segment unrolled.
  if (wanted.prefetch() == 0 && 2 * unroll > plan.segment_steps)
    unroll = std::clamp<int64_t>(plan.segment_steps, unroll, most_unroll);
  s.set_unroll(Knob(unroll >= plan.steps() ? plan.steps() : std::min(unroll, plan.segment_steps)));
  s.set_prefetch(s.unroll() >= plan.segment_steps ? 0 : Knob(std::min<int64_t>(wanted.prefetch(), kMaxPrefetch)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<GemmPlan>> MakeGemmPlan(const Task& task, const Isa& isa, const Schedule& wanted) {
  auto plan = std::make_unique<GemmPlan>();
  HONE_ASSIGN_OR_RETURN(plan->dot, PlanDot(task, isa, wanted));
  plan->schedule.set_vector_bits(wanted.vector_bits());
  plan->schedule.set_lanes_per_channel(plan->dot.lanes_per_channel == 1 ? 0 : Knob(plan->dot.lanes_per_channel));
  PlanPixels(task, wanted, *plan);
  HONE_RETURN_IF_ERROR(PlanInput(task, wanted, *plan));
  HONE_RETURN_IF_ERROR(PlanChannels(task, wanted, *plan));
  PlanReductionLoop(wanted, *plan);
  return plan;
}

std::optional<Schedule> GemmPlan::ScheduleForBands(const Task& task) const {
  const uint32_t most_rows = one_row ? Knob(CeilDiv(task.width().size(), schedule.tile_pixels())) : 2;
  return WithThinBlocks(schedule, most_rows);
}

std::vector<std::string> GemmPlan::Describe(const Task& task) const {
  const Schedule& s = schedule;
  const char* pixel = task.op() == Task::DENSE ? "row" : "pixel";
  std::vector<std::string> words = {
      absl::StrCat("A tile of ", Count(s.tile_pixels(), pixel), " by ",
                   Count(std::min(channels.tile, task.output_channels()), "channel"), " is summed in ",
                   Count(int64_t{s.tile_pixels()} * s.tile_vectors(), "register"), " of ", s.vector_bits(), " bits.")};
  if (s.lanes_per_channel() > 1)
    words.push_back(
        absl::StrCat("Each channel's sum is shared among ", s.lanes_per_channel(), " lanes, which fills the vectors."));
  if (s.cross_rows() != 0) words.emplace_back("A tile may continue on the next row.");
  words.push_back(s.unroll() >= steps()
                      ? absl::StrCat("Its ", Count(steps(), "dot step"), " need no loop.")
                      : absl::StrCat("Its ", steps(), " dot steps run in a loop of ", s.unroll(), " a turn."));
  if (tiles_per_block > 1)
    words.emplace_back(s.channel_tiles_outer() != 0
                           ? "One tile's weights stay in the cache while the input streams past."
                           : "One tile's input stays in the cache while the weights stream past.");
  words.push_back(DescribeUnits(one_row ? Count(block_pixels(), pixel) : Count(block_rows, "output row"),
                                tiles_per_block * channels.tile, channel_blocks));
  words.emplace_back(staged()          ? "Each block's input is first copied to scratch memory."
                     : checks_bounds() ? "The input is read in place, and each tap is tested for padding."
                                       : "The input is read in place.");
  if (paired) words.emplace_back("A second copy has the pixels in pairs, as the matrix instruction takes them.");
  if (s.prefetch() != 0) words.push_back(absl::StrCat("Weights are prefetched ", s.prefetch(), " bytes ahead."));
  if (s.prefetch_next_tile() != 0)
    words.emplace_back("The next tile's weights are fetched into the L2 cache meanwhile.");
  return words;
}

}  // namespace hone::gemm
