// Depthwise that interleaves its rows into scratch memory, which suits any channel count, layout and type.
#pragma once

#include "src/kernels/families/depthwise/plan.h"

namespace hone::depthwise_scratch {

struct ScratchPlan : depthwise::DepthwisePlan {
  Blocking columns;            // Of output columns. One block of them is interleaved at a time.
  int64_t span = 0;            // Input columns that such a block reads, padding included.
  int64_t block_channels = 0;  // Divides the channels.
  int64_t channel_blocks = 1;
  ChannelTiling channels;   // Of one block.
  bool unroll_taps = true;  // Else the kernel's columns are a loop.

  // NCHW input and channel multipliers are first rewritten as plain NHWC, a band at a time.
  bool staged = false;
  int64_t staged_rows = 0;

  std::string algorithm() const override { return "depthwise-scratch"; }
  int64_t units() const override { return images * bands.count * channel_blocks; }
  LoopProfile Loops(const Task& task) const override { return LoopsOver(task, columns, block_channels, channels); }
  std::vector<std::string> Describe(const Task& task) const override;

 protected:
  Estimate EstimateAllUnits(const Task& task) const override;
};

absl::StatusOr<std::unique_ptr<Plan>> MakeScratchPlan(const Task& task, const Isa& isa, const Schedule& wanted);

}  // namespace hone::depthwise_scratch
