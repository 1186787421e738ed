// Changes a log without tuning. Each function gives the numbers of rows that it took or dropped.
#pragma once

#include "cli/driver/callbacks.h"
#include "tuner/log/log.h"

namespace hone::driver {

// Both make the log if it is missing, but only once all the other files have proved readable.
absl::StatusOr<Log::Changes> ImportLockFiles(const std::string& log_path, const std::vector<std::string>& lock_files);
absl::StatusOr<Log::Changes> MergeLogs(const std::string& log_path, const std::vector<std::string>& other_logs,
                                       const Callbacks& callbacks);

absl::StatusOr<Log::Changes> PruneLog(const std::string& log_path, const Log::Pruning& pruning);
absl::StatusOr<Log::Changes> ForgetFailures(const std::string& log_path);

}  // namespace hone::driver
