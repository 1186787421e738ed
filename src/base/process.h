// Child processes. They are started afresh, since a bare fork is unsafe beside gRPC's threads.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <vector>

#include "src/base/status.h"

namespace hone {

// The child's descriptor i is `descriptors[i]`, or the parent's own for -1, and it has no others. It leads a group of
// its own, and so misses the terminal's Ctrl-C, which would pass for a crash.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> command, const std::vector<int>& descriptors,
                            const std::filesystem::path& folder = {});

// For the child: it ends with its parent, and leaves no core file.
void BehaveAsChild();

}  // namespace hone
