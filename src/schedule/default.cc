// The default schedule: rules of thumb set the blocks, and the estimate picks the tile.
#include <algorithm>

#include "src/schedule/estimate.h"
#include "src/schedule/space.h"

namespace hone {
namespace {

uint32_t AtLeastOne(int64_t value) { return static_cast<uint32_t>(std::clamp<int64_t>(value, 1, INT32_MAX)); }

// The largest block size up to `limit` that gives each thread as many blocks.
uint32_t EvenBlocks(int64_t total, int64_t limit, int threads) {
  return AtLeastOne(CeilDiv(total, RoundUp(CeilDiv(total, AtLeastOne(limit)), threads)));
}

void AddGemmCandidates(const Task& task, const Isa& isa, int threads, Schedule s, std::vector<Schedule>& candidates) {
  const Task::Axis& h = task.height();
  const Task::Axis& w = task.width();
  const int64_t element = IsFloat(task) ? 4 : 1;
  const int64_t depth = h.kernel() * w.kernel() * task.input_channels() / task.groups();
  const int64_t weight_bytes = depth * task.output_channels() * element;
  const bool small_weights = weight_bytes <= kNominalL1Bytes * 3 / 4;
  s.set_stage_input(IsPadded(h) || IsPadded(w));
  s.set_channel_tiles_outer(!small_weights);
  s.set_unroll(depth <= 36 && isa.dot_depth == 4 ? 9 : 2);
  // With few pixels there is no later pass to hide the weights' first fetch behind.
  const bool few_pixels = task.batch() * OutputHeight(task) * OutputWidth(task) < 2 * int64_t{s.tile_pixels()};
  s.set_prefetch(few_pixels && weight_bytes > kNominalL2Bytes / 2 ? 1536 : 0);
  s.set_prefetch_next_tile(weight_bytes > kNominalL2Bytes / 4);
  s.set_block_rows(1);
  const absl::StatusOr<Plan> trial = MakePlan(task, isa, s);
  if (!trial.ok()) return;

  // Small weights stay in L1 beside a thin block of input. Large ones pass once over as much input as L2 holds.
  const auto& plan = std::get<GemmPlan>(*trial);
  const int64_t row_bytes =
      (plan.one_row ? s.tile_pixels() : h.stride() * w.size()) * task.input_channels() * SizeOf(plan.dot.operand);
  const int64_t rows = plan.blocks.count;
  const int64_t limit =
      std::max((small_weights ? kNominalL1Bytes / 2 : kNominalL2Bytes / 2) / row_bytes, 2 * (h.kernel() - 1));
  const bool split_channels = threads > 1 && weight_bytes > row_bytes * rows && plan.channels.tiles() >= threads;
  s.set_block_rows(EvenBlocks(rows, limit, split_channels ? 1 : threads));
  s.set_block_channels(split_channels ? EvenBlocks(plan.channels.tiles(), plan.channels.tiles(), threads) : 0);
  s.set_channel_blocks_outer(split_channels);
  for (const bool cross : {false, true}) {
    s.set_cross_rows(cross);
    candidates.push_back(s);
  }
}

void AddDepthwiseCandidates(const Task& task, int threads, Schedule s, std::vector<Schedule>& candidates) {
  const int64_t column_bytes = task.width().stride() * task.output_channels() * 4 * CeilDiv(task.height().kernel(), 4);
  const bool staged = task.input_layout() == Task::NCHW || task.output_layout() == Task::NCHW ||
                      task.output_channels() != task.groups();
  s.set_hold_weights(1);
  s.set_block_rows(EvenBlocks(OutputHeight(task), staged ? 8 : OutputHeight(task), threads));
  for (const uint32_t rows : {1, 2, 4}) {
    s.set_tile_rows(rows);
    s.set_block_channels(0);
    s.set_block_columns(AtLeastOne(kNominalL1Bytes / 2 / column_bytes / s.tile_pixels()));
    candidates.push_back(s);
    s.set_block_columns(0);
    s.set_block_channels(AtLeastOne(kNominalL1Bytes / 2 / (task.width().size() * 4) /
                                    (int64_t{s.tile_vectors()} * s.vector_bits() / 32)));
    candidates.push_back(s);
    if (s.tile_vectors() != 4 || rows > 2) continue;
    Schedule in_registers = s;
    // A small image stays in the near caches while one chunk of channels after another passes over it.
    in_registers.set_channel_tiles_outer(task.height().size() * task.width().size() * kAlignment <=
                                         kNominalL1Bytes / 2);
    for (const uint32_t variant : {0, 1, 2, 3, 4, 5}) {
      in_registers.set_row_parts(1 << (variant / 2));
      in_registers.set_hold_weights(variant % 2);
      candidates.push_back(in_registers);
    }
  }
}

}  // namespace

absl::StatusOr<Schedule> DefaultSchedule(const Task& task, const Isa& isa, int threads) {
  const int useful = UsefulThreads(task, threads);
  std::vector<Schedule> candidates;
  Schedule s;
  for (int64_t bits = isa.vector_bits; bits >= 128; bits /= 2) {
    s.set_vector_bits(static_cast<uint32_t>(bits));
    for (const uint32_t vectors : {1, 2, 3, 4, 5, 6, 8}) {
      for (const uint32_t pixels : {1, 2, 3, 4, 5, 6, 7, 8, 12, 14, 16}) {
        if (pixels * vectors >= isa.registers) continue;
        s.set_tile_vectors(vectors);
        s.set_tile_pixels(pixels);
        for (const uint32_t spread : {0, 2, 4}) {
          s.set_lanes_per_channel(spread);
          if (!UsesDepthwisePlan(task) && (spread == 0 || task.output_channels() / task.groups() % (bits / 32) != 0))
            AddGemmCandidates(task, isa, useful, s, candidates);
        }
        if (UsesDepthwisePlan(task) && vectors <= 4 && pixels <= 8) AddDepthwiseCandidates(task, useful, s, candidates);
      }
    }
    if (task.output_channels() / (UsesDepthwisePlan(task) ? 1 : task.groups()) > bits / 64)
      break;  // More than half full.
  }

  absl::StatusOr<Schedule> best = Invalid("task ", Key(task), " is too large: its scratch memory would exceed 2 GiB");
  double best_cycles = 0;
  for (const Schedule& candidate : candidates) {
    const absl::StatusOr<Plan> plan = MakePlan(task, isa, candidate);
    if (!plan.ok()) continue;
    const double cycles = EstimateCost(task, *plan, threads).cycles();
    if (best.ok() && cycles > best_cycles) continue;
    best = ScheduleOf(*plan);
    best_cycles = cycles;
  }
  return best;
}

}  // namespace hone
