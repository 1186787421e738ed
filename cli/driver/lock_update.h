// Changes a lock file, which is under version control, only where it must. A file that is none is left untouched.
#pragma once

#include "tuner/report.h"

namespace hone::driver {

// A file that does not exist has no records.
absl::StatusOr<std::vector<BestRecord>> ReadLockFileIfAny(const std::string& path);

// Adds a line for each tuned task that has none, and gives their number.
absl::StatusOr<int64_t> AddMissingToLockFile(const std::string& path, const TuningReport& report);

// Adds or replaces the lines of these records, and keeps all others.
absl::Status ExportToLockFile(const std::string& path, const std::vector<BestRecord>& records);

}  // namespace hone::driver
