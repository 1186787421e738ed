// The code that a build emits for one task, for people to read.
#pragma once

#include "cli/driver/compile.h"
#include "cli/driver/models.h"

namespace hone::driver {

struct ListingOptions {
  ModelFile model;
  CompileOptions compile;  // Of several CPUs, the first counts.
  // A task's key, or the name of a layer. It may be left out if the model has one task.
  std::optional<std::string> task;
  Listing listing = Listing::kAssembly;
};

struct TaskListing {
  std::string cpu;
  CallInfo call;  // A task that is fused with others is listed with them.
  std::string code;
};

absl::StatusOr<TaskListing> ListTask(const ListingOptions& options, const Callbacks& callbacks);

}  // namespace hone::driver
