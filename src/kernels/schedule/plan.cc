#include "src/kernels/schedule/plan.h"

#include "src/base/text.h"
#include "src/kernels/schedule/threads.h"

namespace hone {

Estimate Plan::EstimateCost(const Task& task, int threads) const {
  Estimate cost = EstimateAllUnits(task);
  cost.share = Ratio(CeilDiv(units(), UsefulThreads(task, threads)), units());
  return cost;
}

std::string Plan::DescribeUnits(const std::string& pixels, int64_t channels, int64_t channel_blocks) const {
  if (units() == 1) return "The whole layer is one cache block.";
  return absl::StrCat("The layer is cut into ", units(), " cache blocks of ", pixels,
                      channel_blocks > 1 ? " by " + Count(channels, "channel") : "",
                      schedule.channel_blocks_outer() != 0 ? ", ordered by channel first." : ".");
}

}  // namespace hone
