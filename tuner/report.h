// What a tuning job is asked for, and what it has found so far.
#pragma once

#include <map>

#include "src/kernels/target/target.h"
#include "src/kernels/task/extract.h"
#include "src/kernels/task/outliers.h"
#include "src/records/records.h"

namespace hone {

struct TuningTask {
  Task task;
  Target target;
  int64_t count = 1;  // Uses in all the job's models.
  int threads = 1;
  ValueClass values = UsualValues(task);
};

// Adds a model's tasks to a job's.
void AddTuningTasks(const std::vector<TaskUses>& uses, const Target& target, int threads, std::vector<TuningTask>& all);
// Gives them the outliers that were measured, where a kernel's time can depend on those.
void SetOutliers(const OutliersOfTasks& measured, std::vector<TuningTask>& tasks);

struct TaskReport {
  TuningTask task;
  std::optional<BestRecord> best;  // Nothing if time ran out before the default was timed, or if the default failed.
  std::string failure;             // Of the default.
  int64_t trials = 0;              // In this job.
  bool disturbed = false;          // Its leaders have yet to be retimed on a quiet machine.
};

struct ModelReport {
  std::string name;
  ModelTime time;
  std::vector<std::string> demoted;  // Keys of tasks.
};

struct TuningReport {
  enum Ending : uint8_t { kRunning, kOutOfTime, kOutOfTrials, kNothingToGain, kInterrupted } ending = kRunning;
  std::vector<TaskReport> tasks;
  std::vector<ModelReport> models;  // Those that were built and timed.
  int64_t trials = 0;
  std::map<std::string, int64_t> failures;  // By OutcomeName.
  std::map<std::string, double> peaks;      // By target, in multiply-adds a second.

  // Over the tasks that have times, weighted by their uses.
  double Total(double BestRecord::* time) const;
  // Of the gain of that total. The tasks' errors are taken to add up.
  double SpreadOfTotal() const;
  // An error if a task's default schedule failed.
  absl::Status CheckDefaults() const;
};

absl::Status DefaultFailed(const std::string& key, const std::string& target, const std::string& failure);

}  // namespace hone
