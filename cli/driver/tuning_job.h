// What a tuning job is asked for and what comes of it, on this machine or on a farm.
#pragma once

#include <set>

#include "absl/time/time.h"
#include "cli/driver/models.h"
#include "tuner/report.h"
#include "tuner/task_search.h"

namespace hone::driver {

struct TuningJob {
  ModelFiles models;
  // As ResolveCpus takes them. Without any, this machine's CPU; on a farm, those of its workers.
  std::optional<std::string> cpus;
  std::set<int> thread_counts = {1};
  // The job ends at whichever limit comes first. Without either, the budget is kDefaultBudget.
  std::optional<absl::Duration> budget;
  std::optional<int64_t> trials;
  Strategy strategy = Strategy::kModel;
  uint64_t seed = 0;
  // Whether to end by timing each model as built, and demoting the schedules that lose there.
  bool time_models = true;
  OutliersOfTasks outliers;
};

struct TuningOutcome {
  TuningReport report;
  double seconds = 0;
  // An error if the job was cancelled or failed on the way. The report then has what was found until then.
  absl::Status status;
};

}  // namespace hone::driver
