#include "cli/driver/log_upkeep.h"

#include "cli/driver/schedules.h"

namespace hone::driver {

absl::StatusOr<Log::Changes> ImportLockFiles(const std::string& log_path, const std::vector<std::string>& lock_files) {
  std::vector<BestRecord> all;
  for (const std::string& path : lock_files) {
    HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, ReadLockFile(path));
    all.insert(all.end(), records.begin(), records.end());
  }
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(log_path, LogAccess::kCreate));
  return log.Import(all);
}

absl::StatusOr<Log::Changes> MergeLogs(const std::string& log_path, const std::vector<std::string>& other_logs,
                                       const Callbacks& callbacks) {
  for (const std::string& path : other_logs) {
    HONE_ASSIGN_OR_RETURN(Log other, Log::Open(path, LogAccess::kRead));
    HONE_RETURN_IF_ERROR(ReadBestRecords(other, callbacks).status());
  }
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(log_path, LogAccess::kCreate));
  Log::Changes total;
  for (const std::string& path : other_logs) {
    HONE_ASSIGN_OR_RETURN(const Log::Changes changes, log.Merge(path));
    total.trials += changes.trials;
    total.best += changes.best;
  }
  return total;
}

absl::StatusOr<Log::Changes> PruneLog(const std::string& log_path, const Log::Pruning& pruning) {
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(log_path, LogAccess::kModify));
  return log.Prune(pruning);
}

absl::StatusOr<Log::Changes> ForgetFailures(const std::string& log_path) {
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(log_path, LogAccess::kModify));
  return log.ForgetFailures();
}

}  // namespace hone::driver
