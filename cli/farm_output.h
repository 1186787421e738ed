// What several of the farm's subcommands print.
#pragma once

#include "cli/commands.h"
#include "cli/driver/farm_follow.h"

namespace hone::cli {

// Shows the job's progress until it ends, and then its results.
absl::Status ShowJob(FarmConnection& connection, int64_t id, const Flags& flags);
// The same for a job that has just been submitted. With --detach, it only prints the job's number.
absl::Status ShowSubmitted(FarmConnection& connection, const v1::Job& job, const Flags& flags);

// " --server HOST:PORT" with the flags that go with it, for commands that are suggested to the user.
std::string ServerFlags(const Flags& flags);

// With commas between them.
std::string CpusOf(const v1::Worker& worker);

}  // namespace hone::cli
