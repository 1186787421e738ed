#include "cli/driver/lock_update.h"

#include "cli/driver/schedules.h"
#include "src/base/files.h"
#include "src/records/book/lock_file.h"

namespace hone::driver {
namespace {

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

}  // namespace

absl::StatusOr<std::vector<BestRecord>> ReadLockFileIfAny(const std::string& path) {
  return Exists(path) ? ReadLockFile(path) : std::vector<BestRecord>();
}

absl::StatusOr<int64_t> UpdateLockFile(const std::string& path, const TuningReport& report) {
  // It may have changed while the job ran.
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> locked, ReadLockFileIfAny(path));
  const ScheduleBook book(locked);
  std::vector<BestRecord> missing;
  for (const TaskReport& task : report.tasks) {
    if (task.best && !book.records().contains(task.best->slot)) missing.push_back(*task.best);
  }
  if (missing.empty()) return 0;
  HONE_ASSIGN_OR_RETURN(const std::string text, Exists(path) ? ReadFile(path) : WriteLockFile({}));
  HONE_RETURN_IF_ERROR(WriteFile(path, AddToLockFile(text, missing)));
  return std::ssize(missing);
}

}  // namespace hone::driver
