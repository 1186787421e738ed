// Where AMX applies, its knobs, and its defaults.
#include "src/kernels/families/amx/plan.h"

namespace hone::amx {
namespace {

// Where the estimates are this close, as for one row, VNNI was the faster on Emerald Rapids.
constexpr double kMargin = 1.1;

bool Applies(const Task& task, const Isa& isa) {
  return isa.has_tiles() && !IsFloat(task) && (task.op() == Task::CONV2D || task.op() == Task::DENSE);
}

std::vector<KnobValues> Knobs(const Task&, const Isa&) {
  return {{Schedule::kTilePixelsFieldNumber, {8, 12, 13, 14, 15, 16}},
          {Schedule::kGridRowsFieldNumber, {1, 2, 3, 4}},
          {Schedule::kTileVectorsFieldNumber, {1, 2, 3, 4}},
          {Schedule::kBlockRowsFieldNumber, {0, 1, 2, 4, 7, 14, 28, 64}},
          {Schedule::kBlockChannelsFieldNumber, {0, 1, 2, 4, 8, 16}},
          FlagKnob(Schedule::kChannelTilesOuterFieldNumber),
          FlagKnob(Schedule::kChannelBlocksOuterFieldNumber),
          FlagKnob(Schedule::kStageInputFieldNumber),
          FlagKnob(Schedule::kAlignPixelsFieldNumber),
          FlagKnob(Schedule::kGatherWindowsFieldNumber),
          FlagKnob(Schedule::kOverlapEpilogueFieldNumber),
          FlagKnob(Schedule::kStreamLoadsFieldNumber),
          FlagKnob(Schedule::kPrefetchNextTileFieldNumber)};
}

// What won on Emerald Rapids, over the layers of the benchmark's models.
void SetLoopOrder(const Task& task, Schedule& s) {
  constexpr int64_t kFewPixels = 128;
  // Half of the L2 cache of the cores that have tiles. Larger weights would come from L3 for each grid of pixels.
  constexpr int64_t kMostRereadWeights = 1 << 20;
  // Up to these depths the epilogue takes nearly all the time, and spreading it out loses.
  const int64_t shallow = task.residual_type() == Task::NONE ? 64 : 256;
  const int64_t taps = task.height().kernel() * task.width().kernel();
  const int64_t depth = taps * task.input_channels() / task.groups();
  const int64_t weight_bytes = depth * task.output_channels();
  const bool large_weights = weight_bytes > kNominalL1Bytes;
  const bool channels_outer =
      (taps > 1 && large_weights) || OutputPixels(task) < kFewPixels || weight_bytes > kMostRereadWeights;
  // Few pixels stay in L1 from one channel tile to the next, and so do those that the next tap reads again.
  const bool rereads_pixels = OutputPixels(task) < kFewPixels || (taps > 1 && s.gather_windows() == 0);
  s.set_channel_tiles_outer(channels_outer);
  s.set_overlap_epilogue(depth > shallow || taps > 1);
  s.set_stream_loads(large_weights && !rereads_pixels);
  s.set_prefetch_next_tile(large_weights);
}

// Sets the blocks around the grid of `s`.
void AddCandidate(const Task& task, const Isa& isa, int threads, Schedule s, std::vector<Schedule>& candidates) {
  s.set_block_rows(1);
  const absl::StatusOr<std::unique_ptr<AmxPlan>> thinnest = MakeAmxPlan(task, isa, s);
  if (!thinnest.ok()) return;

  // A block's input stays in L2, and gathered windows, which are read just after they are written, near L1.
  const AmxPlan& plan = **thinnest;
  const int64_t input_pixels =
      plan.one_row || plan.gathers() ? plan.block_pixels() : task.height().stride() * task.width().size();
  const int64_t row_bytes = input_pixels * plan.pixel_bytes;
  const int64_t rows = plan.blocks.count;
  const int64_t weight_bytes = Macs(task) / OutputPixels(task);
  const bool small_weights = weight_bytes <= kNominalL1Bytes;
  const int64_t cache_bytes = plan.gathers() && small_weights ? kNominalL1Bytes : kNominalL2Bytes;
  const int64_t most_rows = std::max<int64_t>(cache_bytes / row_bytes, 1);
  const bool split_channels = threads > 1 && weight_bytes > row_bytes * rows && plan.channels.tiles() >= threads;
  s.set_block_rows(EvenBlocks(rows, most_rows, split_channels ? 1 : threads));
  s.set_block_channels(split_channels ? EvenBlocks(plan.channels.tiles(), plan.channels.tiles(), threads) : 0);
  s.set_channel_blocks_outer(split_channels);
  candidates.push_back(s);
}

std::vector<Schedule> DefaultCandidates(const Task& task, const Isa& isa, int threads) {
  // How windows are read: {gathered, aligned}. The picture in plan.h shows the three.
  constexpr std::array<std::pair<bool, bool>, 3> kForms = {{{true, true}, {false, false}, {false, true}}};
  // What misaligned loads cost varies much, so unless they save over a quarter of the depth they are left to the
  // search.
  const bool alignment_wastes_much = 4 * task.input_channels() < 3 * RoundUp(task.input_channels(), kTileRowBytes);
  std::vector<Schedule> candidates;
  for (const auto& [gathered, aligned] : kForms) {
    if (!aligned && !alignment_wastes_much) continue;
    Schedule s;
    s.set_tile_pixels(kTileRows);
    s.set_gather_windows(gathered);
    s.set_align_pixels(aligned);
    SetLoopOrder(task, s);
    for (const auto& [rows, columns] : {std::pair{1, 2}, {4, 1}, {1, 3}, {1, 4}, {2, 2}}) {
      s.set_grid_rows(rows);
      s.set_tile_vectors(columns);
      AddCandidate(task, isa, threads, s, candidates);
    }
  }
  return candidates;
}

absl::StatusOr<std::unique_ptr<Plan>> PlanSchedule(const Task& task, const Isa& isa, const Schedule& wanted) {
  return MakeAmxPlan(task, isa, wanted);
}

}  // namespace

extern const Family kFamily = {"amx", Applies, Knobs, DefaultCandidates, PlanSchedule, kMargin};

}  // namespace hone::amx
