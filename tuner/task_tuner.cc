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

TaskTuner::TaskTuner(const TuningTask& task, const v1::Machine& machine, const std::vector<Schedule>& defaults,
                     QuietLevels& levels)
    : task_(task.task),
      values_(task.values),
      slot_{Key(task.task), task.target.name, task.threads},
      measured_on_(machine.cpu()),
      default_(defaults.at(0)),
      search_(task.task, *task.target.isa, task.threads, machine, defaults),
      levels_(levels) {}

const BestRecord* TaskTuner::best() const {
  const bool timed = stored_ && !stored_->stale() && std::min(stored_->best_us, stored_->default_us) > 0;
  return timed && stored_->values.value_or(values_) == values_ ? &*stored_ : nullptr;
}

void TaskTuner::SetStoredBest(const std::optional<BestRecord>& stored) {
  const bool is_known = stored && stored_ && Same(stored->schedule, stored_->schedule);
  stored_ = stored;
  if (is_known) return;
  verdicts_.clear();
  if (const BestRecord* record = best()) verdicts_.push_back({*record});
}

BestRecord TaskTuner::Trusted() const {
  const BestRecord* present = best();
  HONE_CHECK(present != nullptr);
  for (auto verdict = verdicts_.rbegin(); verdict != verdicts_.rend(); ++verdict) {
    if (!levels_.WasDisturbed(verdict->pace)) return verdict->record;
  }
  return {slot_, measured_on_, default_, present->default_us, present->default_us};
}

bool TaskTuner::IsInDoubt() const {
  return best() != nullptr && failure_.empty() && !Same(Trusted().schedule, best()->schedule);
}

void TaskTuner::Recall(const std::vector<TrialRecord>& trials) {
  for (const TrialRecord& trial : trials) {
    const std::optional<Schedule> legal = search_.space().Normalize(trial.schedule);
    const bool was_disturbed = trial.purpose == TrialRecord::kDisturbed;
    if (legal && !Same(*legal, default_) && !was_disturbed) search_.Observe(*legal, trial.relative);
    needs_final_retiming_ = trial.purpose == TrialRecord::kSearch || was_disturbed;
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
  if (!IsInDoubt()) return StartRetiming(fastest, fastest.empty() ? kSearchRounds : kConfirmingRounds);
  const std::optional<Schedule> trusted = search_.space().Normalize(Trusted().schedule);
  return StartRetiming({trusted.value_or(default_)}, kConfirmingRounds);
}

Experiment TaskTuner::StartFinalRetiming(bool waits_for_quiet) {
  needs_final_retiming_ = false;
  Experiment experiment = StartRetiming(search_.Leaders(kFinalists), kFinalRounds);
  experiment.request.set_waits_for_quiet(waits_for_quiet);
  return experiment;
}

Experiment TaskTuner::StartRetiming(std::vector<Schedule> challengers, int rounds) {
  retiming_ = true;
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
  if (result.has_pace()) levels_.Learn(result.pace());
  was_disturbed_ = levels_.WasDisturbed(result.pace());
  // The first timing has no challengers, and a failure counts on any machine.
  const auto is_ok = [](const Measurement& measurement) { return measurement.outcome() == Measurement::OK; };
  const bool is_first = best() == nullptr;
  if (!experiment.is_candidate && was_disturbed_ && !is_first && std::ranges::all_of(result.measurements(), is_ok))
    return FinishDisturbedRetiming(experiment, result);

  Findings findings =
      experiment.is_candidate ? FinishCandidate(experiment, result, took) : FinishRetiming(experiment, result);
  for (const TrialRecord& trial : findings.trials) {
    if (!Same(trial.schedule, default_)) search_.Observe(trial.schedule, trial.relative);
    if (trial.relative) continue;
    std::erase_if(verdicts_, [&](const Verdict& verdict) { return Same(verdict.record.schedule, trial.schedule); });
  }
  if (findings.best) {
    findings.best->values = values_;
    if (stored_ && !stored_->stale() && Same(stored_->schedule, findings.best->schedule))
      findings.best->between = stored_->between;
    stored_ = findings.best;
    verdicts_.push_back({*findings.best, is_first ? v1::Pace() : result.pace()});
  }
  std::erase_if(challengers_, [&](const auto& challenger) {
    const auto is_it = [&](const Schedule& schedule) { return Same(schedule, challenger.second); };
    const bool was_retimed = !experiment.is_candidate && std::ranges::any_of(experiment.request.schedules(), is_it);
    return was_retimed || challenger.first >= BestRelative() * kClearWin;
  });
  // A retiming that timed out, or had a failure beside a neighbour, must end a doubt too.
  if (!experiment.is_candidate) TakeBackIfInDoubt(findings);
  return findings;
}

// The challengers wait for a quiet machine, and a best schedule that is in doubt joins them.
Findings TaskTuner::FinishDisturbedRetiming(const Experiment& experiment, const v1::TrialResult& result) {
  retiming_ = false;
  needs_final_retiming_ = true;
  Findings findings;
  for (int i = 0; i < result.measurements_size(); ++i) {
    findings.trials.push_back({slot_, experiment.request.schedules(i), TrialRecord::kDisturbed, result.measurements(i),
                               Relative(result.measurements(i), *result.measurements().rbegin())});
    findings.schedules.push_back(i);
  }
  TakeBackIfInDoubt(findings);
  return findings;
}

void TaskTuner::TakeBackIfInDoubt(Findings& findings) {
  if (!IsInDoubt()) return;
  challengers_.emplace(BestRelative(), best()->schedule);
  BestRecord& trusted = findings.best.emplace(Trusted());
  trusted.values = values_;
  stored_ = trusted;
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
    BestRecord& record =
        findings.best.emplace(BestRecord{slot_, measured_on_, field[winner], default_us * relative, default_us});
    record.spread = Spread(PairedRatios(result.measurements(winner).samples_us(), baseline.samples_us()));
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
