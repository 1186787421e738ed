// Where gemm applies, its knobs, and its defaults.

#include "src/kernels/families/gemm/plan.h"

namespace hone::gemm {
namespace {

// It can compute any task with plain weights, but would fill one lane of each vector for a depthwise one.
bool Applies(const Task& task, const Isa&) {
  return !HasShortDepthwiseKernel(task) && !IsBlocked(task) && !IsProducts(task);
}

std::vector<KnobValues> Knobs(const Task& task, const Isa& isa) {
  const int64_t channels = task.output_channels() / task.groups();
  std::vector<KnobValues> knobs = {
      VectorBitsKnob(isa, channels),
      {Schedule::kBlockChannelsFieldNumber, {0, 1, 2, 3, 4, 6, 8, 16}},
      FlagKnob(Schedule::kChannelBlocksOuterFieldNumber),
      {Schedule::kTilePixelsFieldNumber, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20, 24, 28}},
      {Schedule::kTileVectorsFieldNumber, {1, 2, 3, 4, 5, 6, 8, 9, 12}},
      {Schedule::kUnrollFieldNumber, {1, 2, 4, 8, 12}},
      {Schedule::kBlockRowsFieldNumber, {0, 1, 2, 4, 7, 14, 28, 64, 256}},
      FlagKnob(Schedule::kChannelTilesOuterFieldNumber),
      isa.fastest_vector_multiply().pixels == 2 ? KnobValues{Schedule::kStageInputFieldNumber, {0, 1, kStagePairs}}
                                                : FlagKnob(Schedule::kStageInputFieldNumber),
      FlagKnob(Schedule::kCrossRowsFieldNumber),
      FlagKnob(Schedule::kPrefetchNextTileFieldNumber),
      {Schedule::kPrefetchFieldNumber, {0, 512, 1536, 4096}}};
  if (channels % (isa.vector_bits / 32) != 0) knobs.push_back({Schedule::kLanesPerChannelFieldNumber, {0, 2, 4}});
  return knobs;
}

// Sets the loop order and the blocks around the register tile of `s`.
void AddCandidates(const Task& task, const Isa& isa, int threads, Schedule s, std::vector<Schedule>& candidates) {
  const Task::Axis& h = task.height();
  const Task::Axis& w = task.width();
  const int64_t depth = h.kernel() * w.kernel() * task.input_channels() / task.groups();
  const int64_t weight_bytes = depth * task.output_channels() * (IsFloat(task) ? SizeOf(DType::kFloat32) : 1);
  const bool small_weights = weight_bytes <= kNominalL1Bytes * 3 / 4;
  const bool by_element = !IsFloat(task) && isa.fastest_vector_multiply().kind == Multiply::kSdot;
  s.set_stage_input(IsPadded(h) || IsPadded(w));
  s.set_channel_tiles_outer(!small_weights);
  s.set_unroll(depth <= 36 && isa.fastest_vector_multiply().depth == 4 ? 9 : by_element ? 4 : 2);
  // With few pixels there is no later pass to hide the weights' first fetch behind.
  const bool few_pixels = OutputPixels(task) < 2 * int64_t{s.tile_pixels()};
  s.set_prefetch(few_pixels && weight_bytes > kNominalL2Bytes / 2 ? 1536 : 0);
  s.set_prefetch_next_tile(weight_bytes > kNominalL2Bytes / 4);
  s.set_block_rows(1);
  const absl::StatusOr<std::unique_ptr<GemmPlan>> thinnest = MakeGemmPlan(task, isa, s);
  if (!thinnest.ok()) return;

  // Small weights stay in L1 beside a thin block of input. Large ones pass once over as much input as L2 holds.
  const GemmPlan& plan = **thinnest;
  const int64_t row_pixels = plan.one_row ? s.tile_pixels() : h.stride() * w.size();
  const int64_t row_bytes = row_pixels * task.input_channels() * SizeOf(plan.dot.operand());
  const int64_t rows = plan.blocks.count;
  const int64_t cache_bytes = small_weights ? kNominalL1Bytes / 2 : kNominalL2Bytes / 2;
  const int64_t most_rows = std::max(cache_bytes / row_bytes, 2 * (h.kernel() - 1));
  const bool split_channels = threads > 1 && weight_bytes > row_bytes * rows && plan.channels.tiles() >= threads;
  s.set_block_rows(EvenBlocks(rows, most_rows, split_channels ? 1 : threads));
  s.set_block_channels(split_channels ? EvenBlocks(plan.channels.tiles(), plan.channels.tiles(), threads) : 0);
  s.set_channel_blocks_outer(split_channels);
  for (const bool cross : {false, true}) {
    s.set_cross_rows(cross);
    candidates.push_back(s);
  }
  if (plan.dot.pixels() == 1) return;
  s.set_cross_rows(0);
  s.set_stage_input(kStagePairs);
  candidates.push_back(s);
}

std::vector<Schedule> DefaultCandidates(const Task& task, const Isa& isa, int threads) {
  const int64_t channels = task.output_channels() / task.groups();
  std::vector<Schedule> candidates;
  ForEachRegisterTile(isa, channels, [&](Schedule s) {
    AddCandidates(task, isa, threads, s, candidates);
    if (channels % (s.vector_bits() / 32) == 0) return;
    for (const uint32_t lanes : {2, 4}) {
      s.set_lanes_per_channel(lanes);
      AddCandidates(task, isa, threads, s, candidates);
    }
  });
  return candidates;
}

absl::StatusOr<std::unique_ptr<Plan>> PlanSchedule(const Task& task, const Isa& isa, const Schedule& wanted) {
  return MakeGemmPlan(task, isa, wanted);
}

}  // namespace

extern const Family kFamily = {"gemm", Applies, Knobs, DefaultCandidates, PlanSchedule};

}  // namespace hone::gemm
