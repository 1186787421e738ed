#include "cli/driver/schedules.h"

#include "cli/driver/farm.h"
#include "src/base/files.h"
#include "src/records/book/lock_file.h"

namespace hone::driver {
namespace {

absl::StatusOr<std::vector<BestRecord>> ReadSource(const ScheduleSource& source, const Callbacks& callbacks) {
  if (source.lock_file) return ReadLockFile(*source.lock_file);
  if (source.farm) return FetchBestRecords(*source.farm);

  absl::StatusOr<Log> log = Log::Open(source.log.value_or(kDefaultLog), LogAccess::kRead);
  if (absl::IsNotFound(log.status())) {
    if (source.log)
      callbacks.notice(absl::StrCat("there is no log '", *source.log, "', so every task gets its default schedule"));
    return std::vector<BestRecord>();
  }
  HONE_RETURN_IF_ERROR(log.status());
  return ReadBestRecords(*log, callbacks);
}

}  // namespace

absl::StatusOr<ScheduleBook> LoadSchedules(const ScheduleSource& source, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, ReadSource(source, callbacks));
  return ScheduleBook(records);
}

absl::StatusOr<std::vector<BestRecord>> ReadLockFile(const std::string& path) {
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<std::vector<BestRecord>> records = ParseLockFile(text);
  if (!records.ok()) return WithContext(records.status(), path);
  return records;
}

absl::StatusOr<std::vector<BestRecord>> ReadBestRecords(Log& log, const Callbacks& callbacks) {
  absl::StatusOr<std::vector<BestRecord>> records = log.AllBest();
  if (const std::optional<std::string> notice = log.DescribeUnusable()) callbacks.notice(*notice);
  return records;
}

}  // namespace hone::driver
