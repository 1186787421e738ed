#include "cli/driver/tune.h"

#include <algorithm>

#include "cli/driver/local_runner.h"
#include "cli/driver/lock_update.h"
#include "cli/driver/model_timing.h"
#include "src/base/arithmetic.h"
#include "src/kernels/cpu/core_kinds.h"
#include "src/kernels/cpu/cpus.h"
#include "tuner/tuner.h"

namespace hone::driver {
namespace {

// For the report and for exiting.
constexpr absl::Duration kWindingUp = absl::Milliseconds(80);

struct JobModels {
  std::vector<TunableModel> tunable;
  std::vector<ModelToTime> to_time;
};

absl::StatusOr<JobModels> LoadModels(const TuningJob& job, DType activations, const Callbacks& callbacks) {
  JobModels models;
  for (const std::string& path : job.models.paths) {
    HONE_ASSIGN_OR_RETURN(const ImportedModel imported, LoadModel(path, job.models.options_with_parts(), callbacks));
    HONE_ASSIGN_OR_RETURN(const TunableModel tunable, FindTunableTasks(imported, path, activations));
    if (tunable.notice) callbacks.notice(*tunable.notice);
    models.tunable.push_back(tunable);
    if (job.time_models && CheckAllSupported(imported.graph()).ok())
      models.to_time.push_back({tunable, OutlineModel(imported)});
  }
  return models;
}

// Enters the models in the log, and gives their tasks for each target and thread count.
absl::StatusOr<std::vector<TuningTask>> RegisterTasks(const std::vector<TunableModel>& models,
                                                      const std::vector<Target>& targets,
                                                      const std::set<int>& thread_counts, Log& log) {
  std::vector<TuningTask> tasks;
  for (const TunableModel& model : models) {
    for (const Target& target : targets) {
      HONE_RETURN_IF_ERROR(log.AddModel(model.sha256, model.inputs, model.name, target.name, model.tasks));
      for (const int threads : thread_counts) AddTuningTasks(model.tasks, target, threads, tasks);
    }
  }
  return tasks;
}

TuningProgress ProgressOf(const TuningReport& report, const TuningOptions& search, absl::Time start) {
  const absl::Duration spent = absl::Now() - start;
  // Whichever limit is nearer decides.
  double done = absl::FDivDuration(spent, search.deadline - start);
  if (search.trials) done = std::max(done, Ratio(report.trials, std::max<int64_t>(*search.trials, 1)));
  done = std::min(done, 1.0);

  TuningProgress progress = {.done = done,
                             .trials = report.trials,
                             .default_us = report.Total(&BestRecord::default_us),
                             .best_us = report.Total(&BestRecord::best_us)};
  if (done > 0) progress.seconds_left = absl::ToDoubleSeconds(spent) * (1 - done) / done;
  return progress;
}

absl::StatusOr<TuningReport> Search(const std::vector<TuningTask>& tasks, const TuningOptions& search, Runner& runner,
                                    Log& log, absl::Time start, const Callbacks& callbacks) {
  const ScopedPhase phase(Phase::kSearch, callbacks);
  const auto on_progress = [&](const TuningReport& so_far) { callbacks.progress(ProgressOf(so_far, search, start)); };
  return Tune(tasks, search, runner, log, on_progress);
}

// An error if a default schedule failed or the search was cancelled.
absl::Status CheckSearchFinished(const TuningReport& report, const std::string& log_path) {
  HONE_RETURN_IF_ERROR(report.CheckDefaults());
  if (report.ending != TuningReport::kInterrupted) return absl::OkStatus();
  return absl::CancelledError(
      absl::StrCat("interrupted. The results so far are in ", log_path, "; run the same command again to go on"));
}

// The log takes the locked schedules, unless it has better ones.
absl::Status LeaveOutLocked(const std::vector<BestRecord>& locked, Log& log, std::vector<TuningTask>& tasks) {
  const ScheduleBook book(locked);
  std::erase_if(tasks, [&](const TuningTask& task) {
    return book.records().contains({Key(task.task), task.target.name, task.threads});
  });
  return locked.empty() ? absl::OkStatus() : log.Import(locked).status();
}

}  // namespace

void NoteMissingTiles(const Target& measured, const std::string& machine, const Callbacks& callbacks) {
  if (TargetNamed(measured.name).value_or(measured).isa == measured.isa) return;
  callbacks.notice(absl::StrCat(machine, " has no AMX to use, so only VNNI schedules are tried for ", measured.name,
                                ". They will replace its defaults, which use AMX and should be faster there"));
}

absl::StatusOr<TuningOutcome> TuneLocally(const TuningJob& job, const LocalTuningOptions& options,
                                          const Callbacks& callbacks) {
  if (job.thread_counts.empty()) return Invalid("a tuning job needs at least one thread count");
  const int most_threads = *job.thread_counts.rbegin();
  // Only a notice: a local log serves this machine, whose user may mean to run on all its cores.
  if (const absl::Status kept = KeepOffCpus(EfficiencyCpus(), most_threads); !kept.ok())
    callbacks.notice(std::string(kept.message()));
  HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets,
                        ResolveMeasurableCpus(job.cpus.value_or("native"), most_threads));
  if (const std::optional<std::string> notice = DescribeBorrowedName()) callbacks.notice(*notice);
  for (const Target& target : targets) NoteMissingTiles(target, "this machine", callbacks);
  // All targets run here, so they share an architecture.
  const DType activations = targets.front().activations();
  HONE_ASSIGN_OR_RETURN(const JobModels models, LoadModels(job, activations, callbacks));
  std::vector<BestRecord> locked;
  if (options.lock_file) {
    HONE_ASSIGN_OR_RETURN(locked, ReadLockFileIfAny(*options.lock_file));
  }
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(options.log, LogAccess::kCreate));
  HONE_ASSIGN_OR_RETURN(std::vector<TuningTask> tasks, RegisterTasks(models.tunable, targets, job.thread_counts, log));
  SetOutliers(job.outliers, tasks);
  HONE_RETURN_IF_ERROR(LeaveOutLocked(locked, log, tasks));
  if (tasks.empty()) return TuningOutcome{.report = {.ending = TuningReport::kNothingToGain}};

  const ModelTrials model_trials(models.to_time, targets, job.thread_counts, locked);
  const absl::Duration budget = job.budget.value_or(job.trials ? absl::InfiniteDuration() : kDefaultBudget);
  const absl::Time end = options.start + budget - kWindingUp;
  const TuningOptions search = {.deadline = end - model_trials.TimeToKeep(budget),
                                .trials = job.trials,
                                .strategy = job.strategy,
                                .seed = job.seed};

  TuningOutcome outcome;
  LocalRunner runner({.command = options.trial_command, .cancelled = callbacks.cancelled});
  HONE_ASSIGN_OR_RETURN(outcome.report, Search(tasks, search, runner, log, options.start, callbacks));
  outcome.status = CheckSearchFinished(outcome.report, options.log);
  if (outcome.status.ok()) outcome.status = model_trials.Run(runner, log, end, callbacks, outcome.report);
  outcome.seconds = absl::ToDoubleSeconds(absl::Now() - options.start);
  return outcome;
}

}  // namespace hone::driver
