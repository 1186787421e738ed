#include "tuner/task_tuner.h"

#include <algorithm>

#include "src/base/statistics.h"

namespace hone {
namespace {

using v1::Measurement;

constexpr int kSearchRounds = 7;
constexpr int kConfirmingRounds = 11;
constexpr int kFinalRounds = 21;
constexpr size_t kFinalists = 3;
// Timing stops early for a candidate that is this much slower than the best.
constexpr double kClearLoss = 1.1;

bool Same(const Schedule& a, const Schedule& b) { return a.SerializeAsString() == b.SerializeAsString(); }

std::optional<double> Relative(const Measurement& a, const Measurement& b) {
  const std::vector<double> ratios = PairedRatios(a.samples_us(), b.samples_us());
  return ratios.empty() ? std::nullopt : std::optional(Median(ratios));
}

}  // namespace

TaskTuner::TaskTuner(const TuningTask& task, const v1::Machine& machine, const std::vector<Schedule>& defaults)
    : task_(task.task),
      values_(task.values),
      slot_{Key(task.task), task.target.name, task.threads},
      measured_on_(machine.cpu()),
      default_(defaults.at(0)),
      search_(task.task, *task.target.isa, task.threads, machine, defaults) {}

const BestRecord* TaskTuner::best() const {
  const bool timed = stored_ && !stored_->stale() && std::min(stored_->best_us, stored_->default_us) > 0;
  return timed && stored_->values.value_or(values_) == values_ ? &*stored_ : nullptr;
}

void TaskTuner::Recall(const std::vector<TrialRecord>& trials) {
  for (const TrialRecord& trial : trials) {
    const std::optional<Schedule> legal = search_.space().Normalize(trial.schedule);
    if (legal && !Same(*legal, default_)) search_.Observe(*legal, trial.relative);
    needs_final_retiming_ = trial.purpose == TrialRecord::kSearch;
  }
}

v1::TrialRequest TaskTuner::MakeRequest(const std::vector<Schedule>& schedules, int rounds) const {
  v1::TrialRequest request;
  *request.mutable_task() = task_;
  request.set_values(ToString(values_));
  request.set_target(slot_.target);
  request.set_threads(static_cast<int32_t>(slot_.threads));
  request.mutable_schedules()->Add(schedules.begin(), schedules.end());
  request.set_rounds(rounds);
  return request;
}

Experiment TaskTuner::StartCandidate(const Proposal& proposal) {
  search_.Reserve(proposal.schedule);
  Experiment experiment = {MakeRequest({proposal.schedule, default_}, kSearchRounds), true, proposal.predicted};
  experiment.request.set_give_up_ratio(BestRelative() * kClearLoss);
  return experiment;
}

Experiment TaskTuner::StartRetiming() {
  std::vector<Schedule> fastest;
  for (const auto& [relative, schedule] : challengers_) {
    if (fastest.size() < kFinalists) fastest.push_back(schedule);
  }
  return StartRetiming(fastest, fastest.empty() ? kSearchRounds : kConfirmingRounds);
}

Experiment TaskTuner::StartFinalRetiming() {
  needs_final_retiming_ = false;
  return StartRetiming(search_.Leaders(kFinalists), kFinalRounds);
}

Experiment TaskTuner::StartRetiming(std::vector<Schedule> challengers, int rounds) {
  retiming_ = true;
  challengers_.clear();
  const Schedule incumbent = (stored_ ? search_.space().Normalize(stored_->schedule) : std::nullopt).value_or(default_);
  std::vector<Schedule> field = std::move(challengers);
  std::erase_if(field, [&](const Schedule& schedule) { return Same(schedule, incumbent) || Same(schedule, default_); });
  const auto incumbent_index = static_cast<int>(field.size());
  field.push_back(incumbent);
  if (!Same(incumbent, default_)) field.push_back(default_);
  return {.request = MakeRequest(field, rounds), .incumbent = incumbent_index};
}

void TaskTuner::Abandon(const Experiment& experiment) {
  if (experiment.is_candidate) return search_.Release(experiment.request.schedules(0));
  retiming_ = false;
  needs_final_retiming_ = search_.tried() > 0;
}

Findings TaskTuner::Finish(const Experiment& experiment, const v1::TrialResult& result, absl::Duration took) {
  HONE_CHECK(result.measurements_size() == experiment.request.schedules_size());
  const Measurement& baseline = *result.measurements().rbegin();
  if (baseline.outcome() != Measurement::OK && baseline.outcome() != Measurement::NOT_RUN)
    failure_ = OutcomeName(baseline.outcome()) + ": " + baseline.message();
  Findings findings =
      experiment.is_candidate ? FinishCandidate(experiment, result, took) : FinishRetiming(experiment, result);
  for (const TrialRecord& trial : findings.trials) {
    if (!Same(trial.schedule, default_)) search_.Observe(trial.schedule, trial.relative);
  }
  if (findings.best) {
    findings.best->values = values_;
    if (stored_ && !stored_->stale() && Same(stored_->schedule, findings.best->schedule))
      findings.best->between = stored_->between;
    stored_ = findings.best;
  }
  std::erase_if(challengers_, [&](const auto& challenger) { return challenger.first >= BestRelative() * kClearWin; });
  return findings;
}

Findings TaskTuner::FinishRetiming(const Experiment& experiment, const v1::TrialResult& result) {
  retiming_ = false;
  const auto& field = experiment.request.schedules();
  const int default_index = field.size() - 1;
  const Measurement& baseline = result.measurements(default_index);
  const Measurement& incumbent = result.measurements(experiment.incumbent);
  Findings findings;
  // It has been checked and timed before, so it is the machine that stalled.
  if (best() != nullptr && incumbent.outcome() == Measurement::TIMEOUT) return findings;
  // An incumbent that fails, or is slower than the default, has lost its place.
  const int holder = Relative(incumbent, baseline).value_or(2) <= 1 ? experiment.incumbent : default_index;
  int winner = holder;
  for (int i = 0; i <= default_index; ++i) {
    const Measurement& measurement = result.measurements(i);
    if (measurement.outcome() == Measurement::NOT_RUN) continue;
    findings.trials.push_back({slot_, field[i], field.size() == 1 ? TrialRecord::kDefault : TrialRecord::kRetime,
                               measurement, Relative(measurement, baseline)});
    findings.schedules.push_back(i);
    if (Beats(measurement.samples_us(), result.measurements(holder).samples_us()) &&
        Relative(measurement, result.measurements(winner)) < 1)
      winner = i;
  }
  if (!baseline.samples_us().empty()) {
    const double default_us = Median(baseline.samples_us());
    const double relative = std::min(Relative(result.measurements(winner), baseline).value_or(1), 1.0);
    findings.best = {slot_, measured_on_, field[winner], default_us * relative, default_us};
  } else if (stored_ && baseline.outcome() == Measurement::NOT_RUN && incumbent.outcome() != Measurement::NOT_RUN) {
    // The stored best is what ended the process, so it must not be built.
    findings.best = {slot_, measured_on_, default_, stored_->default_us, stored_->default_us};
  }
  return findings;
}

Findings TaskTuner::FinishCandidate(const Experiment& experiment, const v1::TrialResult& result, absl::Duration took) {
  const Schedule& schedule = experiment.request.schedules(0);
  const Measurement& own = result.measurements(0);
  const Measurement& baseline = result.measurements(1);
  search_.Release(schedule);
  if (baseline.outcome() != Measurement::OK && baseline.outcome() != Measurement::NOT_RUN)
    return {{{slot_, default_, TrialRecord::kDefault, baseline}}, {1}};
  const std::optional<double> relative = Relative(own, baseline);
  needs_final_retiming_ = true;
  if (relative) {
    seconds_per_trial_ += (absl::ToDoubleSeconds(took) - seconds_per_trial_) / 4;
    challengers_.emplace(*relative, schedule);
  }
  return {{{slot_, schedule, TrialRecord::kSearch, own, relative, experiment.predicted}}, {0}};
}

}  // namespace hone
