#include "cli/driver/log_queries.h"

#include <algorithm>
#include <set>

#include "cli/driver/farm.h"
#include "cli/driver/lock_update.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/task/layer_work.h"
#include "src/model/passes/passes.h"
#include "src/records/book/lock_file.h"
#include "tuner/models/tunable.h"

namespace hone::driver {
namespace {

// A task's key holds the signedness of its activations, which differs between the architectures.
absl::StatusOr<std::set<std::string>> TaskKeysOf(const ModelFiles& models, const Callbacks& callbacks) {
  std::set<std::string> keys;
  for (const std::string& path : models.paths) {
    HONE_ASSIGN_OR_RETURN(const ImportedModel model, LoadModel(path, models.options_with_parts(), callbacks));
    for (const Architecture architecture : {Architecture::kX86, Architecture::kArm}) {
      HONE_ASSIGN_OR_RETURN(const auto tasks, TasksOf(model, PortableTarget(architecture).activations()));
      for (const TaskUses& uses : tasks) keys.insert(uses.is_open ? SizelessKey(uses.task) : uses.key);
    }
  }
  return keys;
}

absl::StatusOr<std::vector<BestRecord>> Select(std::vector<BestRecord> records, const RecordSelection& selection,
                                               const Callbacks& callbacks) {
  if (selection.cpus) {
    HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveCpus(*selection.cpus));
    std::erase_if(records, [&](const BestRecord& record) {
      return std::ranges::count(targets, record.slot.target, &Target::name) == 0;
    });
  }
  if (selection.threads) {
    std::erase_if(records, [&](const BestRecord& record) { return record.slot.threads != selection.threads; });
  }
  if (!selection.models.paths.empty()) {
    HONE_ASSIGN_OR_RETURN(const std::set<std::string> keys, TaskKeysOf(selection.models, callbacks));
    std::erase_if(records, [&](const BestRecord& record) {
      return !keys.contains(record.slot.task) && !keys.contains(SizelessKeyOf(record.slot.task));
    });
  }
  return records;
}

absl::StatusOr<std::vector<BestRecord>> ReadAllRecords(const ExportOptions& options, const Callbacks& callbacks) {
  if (options.farm) return FetchBestRecords(*options.farm);
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(options.log, LogAccess::kRead));
  return ReadBestRecords(log, callbacks);
}

}  // namespace

absl::StatusOr<std::vector<ListedRecord>> ListRecords(const std::string& log_path, const RecordSelection& selection,
                                                      const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(log_path, LogAccess::kRead));
  HONE_ASSIGN_OR_RETURN(std::vector<BestRecord> records, ReadBestRecords(log, callbacks));
  HONE_ASSIGN_OR_RETURN(records, Select(std::move(records), selection, callbacks));
  HONE_ASSIGN_OR_RETURN(auto trials_by_slot, log.CountSearchTrials());
  std::ranges::stable_sort(records, {}, &BestRecord::slot);
  std::vector<ListedRecord> listed;
  listed.reserve(records.size());
  for (const BestRecord& record : records) listed.push_back({.record = record, .trials = trials_by_slot[record.slot]});
  return listed;
}

absl::StatusOr<std::vector<TargetChoices>> LookUpSchedules(const ModelFile& file, const CompileOptions& options,
                                                           const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const ImportedModel model, LoadModel(file, callbacks));
  HONE_ASSIGN_OR_RETURN(const BuildOptions build, MakeBuildOptions(options, model));
  HONE_ASSIGN_OR_RETURN(const ScheduleBook book, LoadSchedules(options, callbacks));
  std::vector<TargetChoices> all;
  for (const Target& target : build.targets) {
    HONE_ASSIGN_OR_RETURN(const SizedModel optimized, OptimizeModel(model.sized, target.activations()));
    HONE_ASSIGN_OR_RETURN(TaskCalls calls,
                          PlanTaskCalls(optimized, book, {target, build.object.threads, build.weight_room}));
    all.push_back({.target = target, .tasks = std::move(calls.tasks)});
  }
  return all;
}

absl::StatusOr<ExportedLockFile> ExportLockFile(const ExportOptions& options, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(std::vector<BestRecord> records, ReadAllRecords(options, callbacks));
  HONE_ASSIGN_OR_RETURN(records, Select(std::move(records), options.selection, callbacks));
  // Of several records for one slot, the book keeps the one that a build would take.
  const ScheduleBook book(records);
  ExportedLockFile exported;
  for (const auto& [slot, record] : book.records()) exported.records.push_back(record);
  exported.text = WriteLockFile(exported.records);
  if (options.output) HONE_RETURN_IF_ERROR(ExportToLockFile(*options.output, exported.records));
  if (exported.records.empty()) callbacks.notice("the log has no such schedules");
  return exported;
}

}  // namespace hone::driver
