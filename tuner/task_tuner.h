// One task on one kind of CPU: makes requests for measurements, and draws conclusions from their results. It waits for
// nothing, so any number of candidates can be out at once.
//
// Only a retiming on a quiet machine changes the best schedule. If the machine later proves not to have been quiet, the
// change is in doubt: the next retiming confirms it, or takes it back.
#pragma once

#include "tuner/quiet_levels.h"
#include "tuner/report.h"
#include "tuner/task_search.h"

namespace hone {

// Its schedules are timed in alternation in one process, so a faster machine favours none of them.
struct Experiment {
  v1::TrialRequest request;  // The default schedule is the last.
  bool is_candidate = false;
  std::optional<double> predicted;
  int incumbent = 0;  // Of a retiming: which of the schedules is the best so far.
};

// What belongs in the log. Trial i is of schedule `schedules[i]` of the request.
struct Findings {
  std::vector<TrialRecord> trials;
  std::vector<int> schedules;
  std::optional<BestRecord> best;
};

class TaskTuner {
 public:
  // `defaults` are from DefaultSchedules. `levels` must outlive the tuner.
  TaskTuner(const TuningTask& task, const v1::Machine& machine, const std::vector<Schedule>& defaults,
            QuietLevels& levels);

  // Picks up where the log left off.
  void Recall(const std::vector<TrialRecord>& trials);
  // An older generator's best keeps its place only if it still beats the default.
  void SetStoredBest(const std::optional<BestRecord>& stored);

  // Each Start is followed by one Finish or Abandon.

  // Times a candidate against the default.
  Experiment StartCandidate(const Proposal& proposal);
  // Whether the default has yet to be timed, or a candidate seems to beat the best. That is settled at once, so that a
  // job which is killed has lost no gain.
  bool WantsRetiming() const {
    return CanRetime() && (!best() || IsInDoubt() || (!challengers_.empty() && !was_disturbed_));
  }
  bool IsInDoubt() const;
  // One retiming is out at a time, so that its incumbent is still the best when it comes back.
  bool CanRetime() const { return !retiming_ && failure_.empty(); }
  Experiment StartRetiming();
  // Retimes the leaders, the best and the default.
  Experiment StartFinalRetiming(bool waits_for_quiet);

  // REQUIRES: `result` has a measurement for each schedule.
  Findings Finish(const Experiment& experiment, const v1::TrialResult& result, absl::Duration took);
  void Abandon(const Experiment& experiment);

  const TaskSearch& search() const { return search_; }
  const Slot& slot() const { return slot_; }
  // Null until it has been timed: by this generator, and with these values.
  const BestRecord* best() const;
  const std::string& failure() const { return failure_; }
  double seconds_per_trial() const { return seconds_per_trial_; }
  bool needs_final_retiming() const { return needs_final_retiming_ && failure_.empty(); }
  // During its last result.
  bool was_disturbed() const { return was_disturbed_; }

 private:
  // A record that has been the best. One from the log has an empty pace.
  struct Verdict {
    BestRecord record;
    v1::Pace pace;
  };

  // The last record that is not in doubt, or else the default's. REQUIRES: best() is not null.
  BestRecord Trusted() const;
  void TakeBackIfInDoubt(Findings& findings);
  Findings FinishDisturbedRetiming(const Experiment& experiment, const v1::TrialResult& result);
  v1::TrialRequest MakeRequest(const std::vector<Schedule>& schedules, int rounds) const;
  Experiment StartRetiming(std::vector<Schedule> challengers, int rounds);
  Findings FinishCandidate(const Experiment& experiment, const v1::TrialResult& result, absl::Duration took);
  Findings FinishRetiming(const Experiment& experiment, const v1::TrialResult& result);
  double BestRelative() const { return best() == nullptr ? 1 : best()->best_us / best()->default_us; }

  Task task_;
  ValueClass values_;
  Slot slot_;
  std::string measured_on_;
  Schedule default_;
  TaskSearch search_;
  std::optional<BestRecord> stored_;
  QuietLevels& levels_;
  std::vector<Verdict> verdicts_;  // Oldest first.
  bool was_disturbed_ = false;
  std::string failure_;
  std::multimap<double, Schedule> challengers_;  // By their time over the default's.
  bool retiming_ = false;
  bool needs_final_retiming_ = false;
  double seconds_per_trial_ = 0.03;
};

}  // namespace hone
