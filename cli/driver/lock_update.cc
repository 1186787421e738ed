#include "cli/driver/lock_update.h"

#include "cli/driver/schedules.h"
#include "src/base/files.h"
#include "src/records/book/lock_file.h"

namespace hone::driver {
namespace {

absl::Status Put(const std::string& path, const std::vector<BestRecord>& records) {
  HONE_ASSIGN_OR_RETURN(const std::string text, WouldReplace(path) ? ReadFile(path) : WriteLockFile({}));
  HONE_RETURN_IF_ERROR(WithContext(ParseLockFile(text).status(), path));  // It may have changed meanwhile.
  return WriteFile(path, PutInLockFile(text, records));
}

// Times change with every retiming, and would make each export rewrite most of the file.
bool DiffersInMoreThanTimes(const BestRecord& a, const BestRecord& b) {
  const auto all_but_times = [](const BestRecord& record) {
    return std::tuple(ToString(record.schedule), ToString(record.between), record.measured_on, record.generator,
                      record.values);
  };
  return all_but_times(a) != all_but_times(b);
}

}  // namespace

absl::StatusOr<std::vector<BestRecord>> ReadLockFileIfAny(const std::string& path) {
  return WouldReplace(path) ? ReadLockFile(path) : std::vector<BestRecord>();
}

absl::StatusOr<int64_t> AddMissingToLockFile(const std::string& path, const TuningReport& report) {
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> locked, ReadLockFileIfAny(path));
  const ScheduleBook book(locked);
  std::vector<BestRecord> missing;
  for (const TaskReport& task : report.tasks) {
    if (task.best && !book.records().contains(task.best->slot)) missing.push_back(*task.best);
  }
  if (!missing.empty()) HONE_RETURN_IF_ERROR(Put(path, missing));
  return std::ssize(missing);
}

absl::Status ExportToLockFile(const std::string& path, const std::vector<BestRecord>& records) {
  const absl::StatusOr<std::vector<BestRecord>> locked = ReadLockFileIfAny(path);
  if (absl::IsInvalidArgument(locked.status())) {
    return Invalid(
        "'", path,
        "' exists and is no lock file, so it was left untouched. Name another file, or mend or delete this one:\n",
        locked.status().message());
  }
  HONE_RETURN_IF_ERROR(locked.status());
  if (records.empty() && !locked->empty())
    return Invalid("the log has no such schedules, so '", path, "' was left untouched");
  const ScheduleBook book(*locked);
  std::vector<BestRecord> changed;
  for (BestRecord record : records) {
    const auto old = book.records().find(record.slot);
    if (old != book.records().end()) {
      // Choices between layers are written by hand, so the log need not know them.
      if (record.between.ByteSizeLong() == 0 && ToString(record.schedule) == ToString(old->second.schedule))
        record.between = old->second.between;
      if (!DiffersInMoreThanTimes(record, old->second)) continue;
    }
    changed.push_back(std::move(record));
  }
  return changed.empty() && WouldReplace(path) ? absl::OkStatus() : Put(path, changed);
}

}  // namespace hone::driver
