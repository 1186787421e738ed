// Where tuned schedules come from: a lock file, a farm or a log.
#pragma once

#include "cli/driver/callbacks.h"
#include "src/farm_client/connection.h"
#include "src/records/book/lookup.h"
#include "tuner/log/log.h"

namespace hone::driver {

inline constexpr const char* kDefaultLog = "hone.db";

// The first of these that is set is used, and kDefaultLog if none is.
struct ScheduleSource {
  std::optional<std::string> lock_file;
  std::optional<ConnectionOptions> farm;
  std::optional<std::string> log;
};

// A log that does not exist gives an empty book, with a notice if the log was asked for by name.
absl::StatusOr<ScheduleBook> LoadSchedules(const ScheduleSource& source, const Callbacks& callbacks);

absl::StatusOr<std::vector<BestRecord>> ReadLockFile(const std::string& path);

// Gives a notice if it passes over records that are damaged or from a newer hone.
absl::StatusOr<std::vector<BestRecord>> ReadBestRecords(Log& log, const Callbacks& callbacks);

}  // namespace hone::driver
