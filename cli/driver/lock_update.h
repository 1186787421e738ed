// Adds what a tuning job has found to a lock file.
#pragma once

#include "tuner/report.h"

namespace hone::driver {

// No records if there is no such file.
absl::StatusOr<std::vector<BestRecord>> ReadLockFileIfAny(const std::string& path);

// The lines that it has stay as they are. Gives the number of new ones.
absl::StatusOr<int64_t> UpdateLockFile(const std::string& path, const TuningReport& report);

}  // namespace hone::driver
