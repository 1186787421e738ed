// Places buffers in the workspace, so that those which are alive at the same time do not overlap.
#pragma once

#include "src/compiler/placement/number_table.h"

namespace hone {

struct Lifetime {
  Size bytes;
  // The calls that use the buffer, both included. Unused if `last` is below `first`.
  int64_t first = INT64_MAX;
  int64_t last = -1;
};

struct WorkspacePlan {
  std::vector<runtime::Number> offsets;  // Aligned to 64.
  runtime::Number bytes = 0;
};

// With fixed sizes, the largest buffer goes first, each at the lowest offset that is free for its whole life. Low
// offsets are used again and again, and so stay in the cache.
//
// With open ones, buffers whose lives do not meet share a slot, which is as large as the largest at a run's sizes.
WorkspacePlan PlanWorkspace(const std::vector<Lifetime>& buffers, const SampleGrid& grid, NumberTable& numbers);

}  // namespace hone
