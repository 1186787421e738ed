#include "tuner/tuner.h"

#include <algorithm>
#include <set>

#include "tuner/task_tuner.h"

namespace hone {
namespace {

constexpr size_t kBatch = 4;
// A task is done after this many candidates in a row without a gain.
constexpr int64_t kPatience = 120;
// Shares of the time.
constexpr double kMostForRetiming = 0.15;
constexpr double kMostForTraining = 0.12;
// A guess at the first training, before one has been timed.
constexpr absl::Duration kTrainingTime = absl::Milliseconds(600);

class Job {
 public:
  Job(const TuningOptions& options, Runner& runner, Log& log, std::function<void(const TuningReport&)> on_progress)
      : context_{options, runner, log, runner.Machine(), 0, CostModel(options.seed)},
        on_progress_(std::move(on_progress)),
        random_(options.seed),
        start_(runner.Now()) {}

  absl::StatusOr<TuningReport> Run(const std::vector<TuningTask>& tasks) {
    HONE_ASSIGN_OR_RETURN(context_.machine_id, context_.log.AddMachine(context_.machine));
    for (const TuningTask& task : tasks) report_.tasks.push_back({task});
    for (TaskReport& task : report_.tasks) {
      HONE_ASSIGN_OR_RETURN(TaskTuner tuner, TaskTuner::Resume(context_, task));
      tuners_.push_back(std::move(tuner));
    }
    // The largest first, in case time runs out.
    std::ranges::stable_sort(tuners_, std::greater(),
                             [](const TaskTuner& t) { return Macs(t.report().task.task) * t.report().task.count; });

    absl::Status status = MeasureDefaults();
    if (status.ok()) status = LearnFromLog();
    if (status.ok()) status = Search();
    if (status.ok()) status = RetimeFinalists();
    if (absl::IsCancelled(status)) {
      report_.ending = TuningReport::kInterrupted;
    } else if (absl::IsDeadlineExceeded(status)) {
      report_.ending = TuningReport::kOutOfTime;
    } else {
      HONE_RETURN_IF_ERROR(status);
    }
    return report_;
  }

 private:
  const TuningOptions& options() const { return context_.options; }
  absl::Time Now() const { return context_.runner.Now(); }
  void ShowProgress() const {
    if (on_progress_) on_progress_(report_);
  }

  absl::Status MeasureDefaults() {
    for (TaskTuner& tuner : tuners_) {
      if (const std::string& target = tuner.slot().target; !report_.peaks.contains(target)) {
        HONE_ASSIGN_OR_RETURN(const double peak, context_.runner.MeasurePeak(target, options().deadline));
        report_.peaks[target] = peak;
        HONE_RETURN_IF_ERROR(context_.log.SetPeak(context_.machine_id, target, peak));
      }
      if (!tuner.report().best) HONE_RETURN_IF_ERROR(tuner.MeasureDefault());
      ShowProgress();
    }
    return absl::OkStatus();
  }

  // Earlier trials teach the model, whichever model they were for.
  absl::Status LearnFromLog() {
    std::set<std::string> targets;
    for (const TaskTuner& tuner : tuners_) {
      if (options().strategy != Strategy::kModel || !targets.insert(tuner.slot().target).second) continue;
      const Isa& isa = *tuner.report().task.target.isa;
      HONE_ASSIGN_OR_RETURN(const std::vector<TrialRecord> trials,
                            context_.log.Trials({"", tuner.slot().target, options().threads}, context_.machine.cpu(),
                                                CostModel::kMaxExamples));
      std::map<std::string, TaskSearch> searches;
      for (const TrialRecord& trial : trials) {
        if (!searches.contains(trial.slot.task)) {
          if (Now() > options().deadline) break;
          HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(trial.slot.task));
          HONE_ASSIGN_OR_RETURN(const Schedule baseline, DefaultSchedule(task, isa, options().threads));
          searches.try_emplace(trial.slot.task, task, isa, options().threads, context_.machine, baseline);
        }
        const TaskSearch& search = searches.at(trial.slot.task);
        if (const auto legal = search.space().Normalize(trial.schedule))
          context_.model.Add(search.featurizer().Describe(*legal), trial.relative);
      }
    }
    return absl::OkStatus();
  }

  // Microseconds that the models can be expected to gain for each second spent on the task.
  double Promise(const TaskTuner& tuner) const {
    const TaskReport& task = tuner.report();
    const TaskSearch& search = tuner.search();
    if (!task.best || !task.failure.empty() || exhausted_.contains(&tuner)) return 0;
    if (!options().trials && search.tried_since_gain() >= kPatience) return 0;
    const double at_peak_us =
        static_cast<double>(Macs(task.task.task)) / report_.peaks.at(tuner.slot().target) / options().threads * 1e6;
    const double headroom = std::max(task.best->best_us - at_peak_us, 0.1 * task.best->best_us);
    const auto staleness = static_cast<double>(8 + search.tried() + 2 * search.tried_since_gain());
    return static_cast<double>(task.task.count) * headroom / (staleness * std::sqrt(staleness)) /
           tuner.seconds_per_trial();
  }

  absl::Time SearchDeadline() const {
    double seconds = 0;
    for (const TaskTuner& tuner : tuners_)
      seconds += tuner.needs_final_retiming() ? 3.5 * tuner.seconds_per_trial() : 0;
    return options().deadline - std::min(absl::Seconds(seconds), (options().deadline - start_) * kMostForRetiming);
  }

  absl::Status TrainIfDue() {
    if (options().strategy != Strategy::kModel || !context_.model.IsStale()) return absl::OkStatus();
    const absl::Time start = Now();
    if (training_total_ > (start - start_) * kMostForTraining || start + 3 * last_training_ > SearchDeadline())
      return absl::OkStatus();
    HONE_RETURN_IF_ERROR(context_.model.Train());
    last_training_ = Now() - start;
    training_total_ += last_training_;
    return absl::OkStatus();
  }

  std::vector<Schedule> Hints(const TaskTuner& tuner) const {
    std::vector<Schedule> hints;
    for (const TaskReport& other : report_.tasks) {
      const bool alike = UsesDepthwisePlan(other.task.task) == UsesDepthwisePlan(tuner.report().task.task);
      if (other.best && alike && other.task.target.isa == tuner.report().task.target.isa)
        hints.push_back(other.best->schedule);
    }
    return hints;
  }

  absl::Status TryBatch(TaskTuner& tuner) {
    const auto count =
        static_cast<size_t>(std::min<int64_t>(kBatch, options().trials.value_or(INT64_MAX) - report_.trials));
    HONE_ASSIGN_OR_RETURN(const std::vector<Proposal> proposals,
                          tuner.search().Propose(count, options().strategy, context_.model, Hints(tuner), random_));
    if (proposals.empty()) exhausted_.insert(&tuner);
    for (const Proposal& proposal : proposals) {
      if (!tuner.report().failure.empty() || Now() >= SearchDeadline()) break;
      HONE_ASSIGN_OR_RETURN(const v1::Measurement::Outcome outcome, tuner.Try(proposal, options().deadline));
      ++report_.trials;
      if (outcome != v1::Measurement::OK) ++report_.failures[OutcomeName(outcome)];
      ShowProgress();
    }
    return absl::OkStatus();
  }

  absl::Status Search() {
    while (report_.ending == TuningReport::kRunning) {
      const auto next = std::ranges::max_element(tuners_, {}, [&](const TaskTuner& tuner) { return Promise(tuner); });
      if (options().trials && report_.trials >= *options().trials) {
        report_.ending = TuningReport::kOutOfTrials;
      } else if (next == tuners_.end() || Promise(*next) == 0) {
        report_.ending = TuningReport::kNothingToGain;
      } else if (Now() >= SearchDeadline()) {
        report_.ending = TuningReport::kOutOfTime;
      } else {
        HONE_RETURN_IF_ERROR(TrainIfDue());
        HONE_RETURN_IF_ERROR(TryBatch(*next));
      }
    }
    return absl::OkStatus();
  }

  absl::Status RetimeFinalists() {
    for (TaskTuner& tuner : tuners_) {
      if (tuner.needs_final_retiming() && tuner.report().failure.empty()) HONE_RETURN_IF_ERROR(tuner.RetimeFinalists());
      ShowProgress();
    }
    return absl::OkStatus();
  }

  TuningContext context_;
  std::function<void(const TuningReport&)> on_progress_;
  std::mt19937_64 random_;
  absl::Time start_;
  TuningReport report_;
  std::vector<TaskTuner> tuners_;
  std::set<const TaskTuner*> exhausted_;
  absl::Duration training_total_;
  absl::Duration last_training_ = kTrainingTime;
};

}  // namespace

double TuningReport::Total(double BestRecord::* time) const {
  double total = 0;
  for (const TaskReport& task : tasks)
    total += task.best ? (*task.best).*time * static_cast<double>(task.task.count) : 0;
  return total;
}

absl::StatusOr<TuningReport> Tune(const std::vector<TuningTask>& tasks, const TuningOptions& options, Runner& runner,
                                  Log& log, const std::function<void(const TuningReport&)>& on_progress) {
  return Job(options, runner, log, on_progress).Run(tasks);
}

}  // namespace hone
