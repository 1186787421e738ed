// A tuning job: spends a budget on the tasks where the models gain most, and keeps the log up to date as it goes.
#pragma once

#include <functional>
#include <map>

#include "src/log/log.h"
#include "tuner/runner.h"
#include "tuner/task_search.h"

namespace hone {

struct TuningTask {
  Task task;
  Target target;
  int64_t count = 1;  // Uses in all the job's models.
};

struct TuningOptions {
  int threads = 1;
  absl::Time deadline = absl::InfiniteFuture();  // Final retiming included.
  // Candidates to try over the whole job; defaults and retimings do not count. With a number here, the job goes on even
  // where nothing more seems to be gained.
  std::optional<int64_t> trials;
  Strategy strategy = Strategy::kModel;
  uint64_t seed = 0;
};

struct TaskReport {
  TuningTask task;
  std::optional<BestRecord> best;  // Nothing if time ran out before the default was timed, or if the default failed.
  std::string failure;             // Of the default.
  int64_t trials = 0;              // In this job.
};

struct TuningReport {
  enum Ending : uint8_t { kRunning, kOutOfTime, kOutOfTrials, kNothingToGain, kInterrupted } ending = kRunning;
  std::vector<TaskReport> tasks;
  int64_t trials = 0;
  std::map<std::string, int64_t> failures;  // By OutcomeName.
  std::map<std::string, double> peaks;      // By target, in multiply-adds a second.

  // Over the tasks that have times, weighted by their uses.
  double Total(double BestRecord::* time) const;
};

// `on_progress` is called after each measurement.
absl::StatusOr<TuningReport> Tune(const std::vector<TuningTask>& tasks, const TuningOptions& options, Runner& runner,
                                  Log& log, const std::function<void(const TuningReport&)>& on_progress = nullptr);

}  // namespace hone
