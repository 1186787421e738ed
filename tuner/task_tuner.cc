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
// A challenger must be this much faster in the median, and faster in three rounds of four.
constexpr double kClearWin = 0.992;

bool Same(const Schedule& a, const Schedule& b) { return a.SerializeAsString() == b.SerializeAsString(); }

std::optional<double> Relative(const Measurement& a, const Measurement& b) {
  const std::vector<double> ratios = PairedRatios(a.samples_us(), b.samples_us());
  return ratios.empty() ? std::nullopt : std::optional(Median(ratios));
}

bool Beats(const Measurement& challenger, const Measurement& incumbent) {
  const std::vector<double> ratios = PairedRatios(challenger.samples_us(), incumbent.samples_us());
  const int64_t wins = std::ranges::count_if(ratios, [](double ratio) { return ratio < 1; });
  return !ratios.empty() && Median(ratios) < kClearWin && 4 * wins >= 3 * std::ssize(ratios);
}

}  // namespace

TaskTuner::TaskTuner(TuningContext& context, TaskReport& report, const Schedule& default_schedule)
    : context_(&context),
      report_(&report),
      slot_{Key(report.task.task), report.task.target.name, context.options.threads},
      default_(default_schedule),
      search_(report.task.task, *report.task.target.isa, context.options.threads, context.machine, default_schedule) {}

absl::StatusOr<TaskTuner> TaskTuner::Resume(TuningContext& context, TaskReport& report) {
  HONE_ASSIGN_OR_RETURN(const Schedule default_schedule,
                        DefaultSchedule(report.task.task, *report.task.target.isa, context.options.threads));
  TaskTuner tuner(context, report, default_schedule);
  HONE_ASSIGN_OR_RETURN(const std::vector<TrialRecord> trials, context.log.Trials(tuner.slot_, context.machine.cpu()));
  for (const TrialRecord& trial : trials) {
    const std::optional<Schedule> legal = tuner.search_.space().Normalize(trial.schedule);
    if (legal && !Same(*legal, default_schedule)) tuner.search_.Observe(*legal, trial.relative);
    tuner.needs_final_retiming_ = trial.purpose == TrialRecord::kSearch;
  }
  HONE_ASSIGN_OR_RETURN(report.best, context.log.Best(tuner.slot_, context.machine.cpu()));
  if (report.best && report.best->generator != kGeneratorVersion) report.best.reset();
  return tuner;
}

absl::StatusOr<v1::TrialResult> TaskTuner::Measure(const std::vector<Schedule>& schedules, int rounds,
                                                   double give_up_ratio, absl::Time deadline) {
  v1::TrialRequest request;
  *request.mutable_task() = report_->task.task;
  request.set_target(slot_.target);
  request.set_threads(context_->options.threads);
  request.mutable_schedules()->Add(schedules.begin(), schedules.end());
  request.set_rounds(rounds);
  request.set_give_up_ratio(give_up_ratio);
  return context_->runner.Run(request, deadline);
}

absl::Status TaskTuner::Store(const std::vector<TrialRecord>& trials, const std::optional<BestRecord>& best) {
  HONE_RETURN_IF_ERROR(context_->log.AddTrials(context_->machine_id, context_->runner.LlvmVersion(), trials, best));
  for (const TrialRecord& trial : trials) {
    if (!Same(trial.schedule, default_)) search_.Observe(trial.schedule, trial.relative);
  }
  if (best) report_->best = best;
  return absl::OkStatus();
}

absl::Status TaskTuner::MeasureDefault() { return Retime({}, kSearchRounds, context_->options.deadline); }

absl::Status TaskTuner::RetimeFinalists() {
  needs_final_retiming_ = false;
  return Retime(search_.Leaders(kFinalists), kFinalRounds, context_->options.deadline);
}

absl::Status TaskTuner::Retime(std::vector<Schedule> challengers, int rounds, absl::Time deadline) {
  // From the log, because another process may have found a better one.
  HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> stored, context_->log.Best(slot_, context_->machine.cpu()));
  const Schedule incumbent = (stored ? search_.space().Normalize(stored->schedule) : std::nullopt).value_or(default_);
  std::vector<Schedule> field = std::move(challengers);
  std::erase_if(field, [&](const Schedule& schedule) { return Same(schedule, incumbent) || Same(schedule, default_); });
  const auto incumbent_index = static_cast<int>(field.size());
  field.push_back(incumbent);
  if (!Same(incumbent, default_)) field.push_back(default_);
  const auto default_index = static_cast<int>(field.size() - 1);
  HONE_ASSIGN_OR_RETURN(const v1::TrialResult result, Measure(field, rounds, 0, deadline));

  const Measurement& baseline = result.measurements(default_index);
  std::vector<TrialRecord> trials;
  // An incumbent that fails, or is slower than the default, has lost its place.
  const bool holds = Relative(result.measurements(incumbent_index), baseline).value_or(2) <= 1;
  const int holder = holds ? incumbent_index : default_index;
  int winner = holder;
  for (int i = 0; i <= default_index; ++i) {
    const Measurement& measurement = result.measurements(i);
    if (measurement.outcome() == Measurement::NOT_RUN) continue;
    trials.push_back({slot_, field[i], field.size() == 1 ? TrialRecord::kDefault : TrialRecord::kRetime, measurement,
                      Relative(measurement, baseline)});
    if (Beats(measurement, result.measurements(holder)) && Relative(measurement, result.measurements(winner)) < 1)
      winner = i;
  }
  if (baseline.outcome() != Measurement::OK) {
    if (baseline.outcome() != Measurement::NOT_RUN)
      report_->failure = OutcomeName(baseline.outcome()) + ": " + baseline.message();
    // The stored best may be what ended the process, and then it must not be built.
    const bool best_died = baseline.outcome() == Measurement::NOT_RUN &&
                           result.measurements(incumbent_index).outcome() != Measurement::NOT_RUN;
    if (!best_died || !stored) return Store(trials, std::nullopt);
    return Store(trials, BestRecord{slot_, context_->machine.cpu(), default_, stored->default_us, stored->default_us});
  }
  const double default_us = Median(baseline.samples_us());
  const double relative = std::min(Relative(result.measurements(winner), baseline).value_or(1), 1.0);
  return Store(trials, BestRecord{slot_, context_->machine.cpu(), field[winner], default_us * relative, default_us});
}

absl::StatusOr<Measurement::Outcome> TaskTuner::Try(const Proposal& proposal, absl::Time deadline) {
  const absl::Time start = context_->runner.Now();
  const double best = report_->best ? report_->best->best_us / report_->best->default_us : 1;
  HONE_ASSIGN_OR_RETURN(const v1::TrialResult result,
                        Measure({proposal.schedule, default_}, kSearchRounds, best * kClearLoss, deadline));
  const Measurement& own = result.measurements(0);
  const Measurement& baseline = result.measurements(1);
  if (baseline.outcome() != Measurement::OK && baseline.outcome() != Measurement::NOT_RUN) {
    report_->failure = OutcomeName(baseline.outcome()) + ": " + baseline.message();
    HONE_RETURN_IF_ERROR(Store({{slot_, default_, TrialRecord::kDefault, baseline}}, std::nullopt));
    return baseline.outcome();
  }
  const std::optional<double> relative = Relative(own, baseline);
  HONE_RETURN_IF_ERROR(
      Store({{slot_, proposal.schedule, TrialRecord::kSearch, own, relative, proposal.predicted}}, std::nullopt));
  context_->model.Add(search_.featurizer().Describe(proposal.schedule), relative);
  ++report_->trials;
  needs_final_retiming_ = true;
  if (relative) seconds_per_trial_ += (absl::ToDoubleSeconds(context_->runner.Now() - start) - seconds_per_trial_) / 4;

  if (relative && *relative < best * kClearWin) {
    // If this is cut short, the trial still counts, and the job finds out when it next measures.
    const absl::Status status = Retime({proposal.schedule}, kConfirmingRounds, context_->options.deadline);
    if (!absl::IsDeadlineExceeded(status) && !absl::IsCancelled(status)) HONE_RETURN_IF_ERROR(status);
  }
  return own.outcome();
}

}  // namespace hone
