#include "src/records/book/loans.h"

#include "src/kernels/families/families.h"
#include "src/kernels/schedule/threads.h"

namespace hone {
namespace {

// A layer with less work than is worth this many threads takes microseconds, and keeps what was measured.
constexpr int64_t kLeastSharesToCut = 25;
constexpr double kUnevenShare = 1.15;
constexpr double kIdleShare = 2;

std::vector<Schedule> WithSmallerBlocks(const Schedule& schedule) {
  constexpr uint32_t kLargestBlock = 1 << 14;
  std::vector<Schedule> smaller;
  for (uint32_t size = 1; size < kLargestBlock; size += 1 + size / 16) {
    if (schedule.block_rows() == 0 || size < schedule.block_rows()) smaller.emplace_back(schedule).set_block_rows(size);
    if (schedule.block_channels() != 0 && size >= schedule.block_channels()) continue;
    smaller.emplace_back(schedule).set_block_channels(size);
    smaller.back().set_channel_blocks_outer(1);
  }
  return smaller;
}

}  // namespace

PlanPtr FitToThreads(const PlanPtr& lent, const Plan& usual, const Task& task, const Isa& isa, int threads) {
  if (Macs(task) < kLeastSharesToCut * MacsWorthAThread(task)) return lent;
  const double usual_share = usual.EstimateCost(task, threads).share;
  PlanPtr best = lent;
  Estimate least = lent->EstimateCost(task, threads);
  if (least.share <= kUnevenShare * usual_share) return lent;
  for (const Schedule& schedule : WithSmallerBlocks(lent->schedule)) {
    const absl::StatusOr<PlanPtr> plan = MakePlan(task, isa, schedule);
    if (!plan.ok()) continue;
    // A tie goes to the later one, whose blocks are larger.
    if (const Estimate cost = (*plan)->EstimateCost(task, threads); cost.cycles() <= least.cycles()) {
      best = *plan;
      least = cost;
    }
  }
  return least.share > kIdleShare * usual_share ? nullptr : best;
}

}  // namespace hone
