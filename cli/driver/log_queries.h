// Reads schedules out of a log: for a listing, for a model, or for a lock file.
#pragma once

#include "cli/driver/compile.h"
#include "cli/driver/models.h"

namespace hone::driver {

// What is left empty selects all.
struct RecordSelection {
  ModelFiles models;  // Their tasks, on either architecture.
  std::optional<std::string> cpus;
  std::optional<int> threads;
};

struct ListedRecord {
  BestRecord record;
  int64_t trials = 0;  // Of the search, for the record's slot.
};

// In the order of their slots.
absl::StatusOr<std::vector<ListedRecord>> ListRecords(const std::string& log_path, const RecordSelection& selection,
                                                      const Callbacks& callbacks);

struct TargetChoices {
  Target target;
  std::vector<TaskChoice> tasks;
};

// The schedule that a build would take for each task, on each CPU that `options` names.
absl::StatusOr<std::vector<TargetChoices>> LookUpSchedules(const ModelFile& file, const CompileOptions& options,
                                                           const Callbacks& callbacks);

struct ExportOptions {
  std::string log = kDefaultLog;
  std::optional<ConnectionOptions> farm;  // Its log is read instead.
  RecordSelection selection;
  std::optional<std::string> output;  // Without one, nothing is written.
};

struct ExportedLockFile {
  std::vector<BestRecord> records;  // One for each slot.
  std::string text;
};

// Refuses to replace a log or a model, or to empty a lock file.
absl::StatusOr<ExportedLockFile> ExportLockFile(const ExportOptions& options, const Callbacks& callbacks);

}  // namespace hone::driver
