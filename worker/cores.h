// Keeps the workers of one host off each other's cores.
#pragma once

#include <vector>

#include "src/base/files.h"

namespace hone {

// Holds its cores until it is destroyed or the process dies.
struct CoreClaim {
  std::vector<int> cpus;
  std::vector<FileDescriptor> locks;
};

// Takes whole cores that no other worker holds, and pins the calling thread, and so all that it starts, to them.
absl::StatusOr<CoreClaim> ClaimCores(int count);

}  // namespace hone
