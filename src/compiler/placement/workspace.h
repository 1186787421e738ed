// Places buffers in the workspace, so that those which are alive at the same time do not overlap.
#pragma once

#include "src/compiler/placement/number_table.h"
#include "src/model/graph/open_sizes.h"

namespace hone {

inline constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 36;

struct Lifetime {
  Size bytes;
  // The calls that use the buffer, both included. Unused if `last` is below `first`.
  int64_t first = INT64_MAX;
  int64_t last = -1;
};

// Buffers are grouped by the stage at which their sizes are known, and the groups follow each other. So no buffer moves
// when a kernel defines a size.
struct WorkspacePlan {
  std::vector<runtime::Number> offsets;         // Aligned to 64.
  std::vector<runtime::Number> bytes_of_stage;  // From 0 to the number of defined sizes.
  int64_t most_bytes = 0;                       // Of stage 0, at any sizes.
};

// With fixed sizes, the largest buffer goes first, each at the lowest offset that is free for its whole life. Low
// offsets are used again and again, and so stay in the cache.
//
// With open ones, buffers whose lives do not meet share a slot, which is as large as the largest at a run's sizes.
WorkspacePlan PlanWorkspace(const std::vector<Lifetime>& buffers, const OpenSizes& sizes, int64_t first_offset,
                            NumberTable& numbers);

}  // namespace hone
