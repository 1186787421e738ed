// One task's measurements: each goes to the runner, then to the log, then to the search.
#pragma once

#include "tuner/tuner.h"

namespace hone {

// What the tasks of a job share.
struct TuningContext {
  const TuningOptions& options;
  Runner& runner;
  Log& log;
  v1::Machine machine;
  int64_t machine_id = 0;
  CostModel model;
};

class TaskTuner {
 public:
  // Picks up where the log left off. Keeps `report` up to date.
  static absl::StatusOr<TaskTuner> Resume(TuningContext& context, TaskReport& report);

  // Gives the task its first best record: the default, or an older generator's best if that still beats it.
  absl::Status MeasureDefault();
  // Times a candidate in alternation with the default. One that seems to beat the best is retimed against it at once,
  // so that a job which is killed has lost no gain.
  absl::StatusOr<v1::Measurement::Outcome> Try(const Proposal& proposal, absl::Time deadline);
  // Retimes the leaders, the best and the default in alternation.
  absl::Status RetimeFinalists();

  const TaskSearch& search() const { return search_; }
  const TaskReport& report() const { return *report_; }
  const Slot& slot() const { return slot_; }
  double seconds_per_trial() const { return seconds_per_trial_; }
  bool needs_final_retiming() const { return needs_final_retiming_; }

 private:
  TaskTuner(TuningContext& context, TaskReport& report, const Schedule& default_schedule);
  absl::StatusOr<v1::TrialResult> Measure(const std::vector<Schedule>& schedules, int rounds, double give_up_ratio,
                                          absl::Time deadline);
  absl::Status Retime(std::vector<Schedule> challengers, int rounds, absl::Time deadline);
  absl::Status Store(const std::vector<TrialRecord>& trials, const std::optional<BestRecord>& best);

  TuningContext* context_;
  TaskReport* report_;
  Slot slot_;
  Schedule default_;
  TaskSearch search_;
  double seconds_per_trial_ = 0.03;
  bool needs_final_retiming_ = false;
};

}  // namespace hone
