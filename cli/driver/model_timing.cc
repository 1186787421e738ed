#include "cli/driver/model_timing.h"

#include "absl/time/clock.h"
#include "worker/model_trial/comparison.h"

namespace hone::driver {
namespace {

// The estimate is for a slow core, so a little less will do.
constexpr double kLeastOfEstimate = 0.7;
// If timing the built models would take more of the budget than this, they are timed briefly, even beyond its end.
constexpr double kMostForTiming = 0.35;

absl::StatusOr<ModelTiming::Outcome> TimeModel(const ModelToTime& model, const ModelSlot& slot, Runner& runner,
                                               Log& log, const std::vector<BestRecord>& locked,
                                               const ModelTiming::Options& options) {
  HONE_RETURN_IF_ERROR(model.outline.status());
  std::set<std::string> keys;
  for (const TaskUses& uses : model.tunable.tasks) keys.insert(uses.key);
  HONE_ASSIGN_OR_RETURN(std::vector<BestRecord> records, log.AllBest());
  std::erase_if(records, [&](const BestRecord& record) { return options.fixed.contains(record.slot); });
  records.insert(records.end(), locked.begin(), locked.end());
  const ModelTiming timing(slot, keys, ScheduleBook(records), model.outline->node_names, options);
  HONE_ASSIGN_OR_RETURN(const std::optional<ModelTime> stored, timing.FindStored(log));
  if (stored) return ModelTiming::Outcome{*stored};

  HONE_ASSIGN_OR_RETURN(const v1::TrialRequest request, timing.MakeRequest(model.outline->structure));
  HONE_ASSIGN_OR_RETURN(const v1::TrialResult result, runner.Run(request, absl::InfiniteFuture()));
  HONE_ASSIGN_OR_RETURN(ModelTiming::Outcome outcome, timing.Finish(result.model()));
  HONE_RETURN_IF_ERROR(log.AddModelTime(runner.Machine(), runner.LlvmVersion(), outcome.time, outcome.demotions));
  return outcome;
}

void AddToReport(const std::string& name, const ModelTiming::Outcome& outcome, TuningReport& report) {
  ModelReport& model = report.models.emplace_back(ModelReport{name, outcome.time});
  for (const Demotion& demotion : outcome.demotions) {
    model.demoted.push_back(demotion.slot.task);
    for (TaskReport& task : report.tasks) {
      if (task.best && task.best->slot == demotion.slot) demotion.ApplyTo(*task.best);
    }
  }
}

}  // namespace

std::string NotTimed(const std::string& model, const std::string& target, absl::string_view cause) {
  return absl::StrCat(model, " was not timed as a whole for ", target, ": ", cause);
}

ModelTrials::ModelTrials(const std::vector<ModelToTime>& models, const std::vector<Target>& targets,
                         const std::set<int>& thread_counts, std::vector<BestRecord> locked)
    : locked_(std::move(locked)) {
  for (const Target& target : targets) {
    for (const int threads : thread_counts) {
      for (const ModelToTime& model : models) {
        const TimingCosts costs = EstimateCosts(model.tunable.tasks, *target.isa, threads);
        trials_.push_back({&model, target.name, threads, costs.brief, costs.thorough});
      }
    }
  }
}

absl::Duration ModelTrials::Total(absl::Duration Trial::* part) const {
  absl::Duration total;
  for (const Trial& trial : trials_) total += trial.*part;
  return total;
}

absl::Duration ModelTrials::TimeToKeep(absl::Duration budget) const {
  const absl::Duration most = budget * kMostForTiming;
  const absl::Duration thorough = Total(&Trial::thorough);
  return thorough <= most ? thorough : std::min(Total(&Trial::brief), most);
}

absl::Status ModelTrials::Run(Runner& runner, Log& log, absl::Time deadline, const Callbacks& callbacks,
                              TuningReport& report) const {
  const ScopedPhase phase(Phase::kModelTiming, callbacks);
  std::set<Slot> fixed;
  for (const BestRecord& record : locked_) fixed.insert(record.slot);
  for (const Trial& trial : trials_) {
    const ModelTiming::Options options = {.brief = absl::Now() + trial.thorough * kLeastOfEstimate > deadline,
                                          .fixed = fixed};
    const TunableModel& model = trial.model->tunable;
    const ModelSlot slot = {model.sha256, model.inputs, trial.target, trial.threads, runner.Machine().cpu()};
    const absl::StatusOr<ModelTiming::Outcome> outcome = TimeModel(*trial.model, slot, runner, log, locked_, options);
    if (callbacks.cancelled())
      return absl::CancelledError("interrupted while the built model was timed. The tuning results are stored");
    if (outcome.ok()) {
      AddToReport(model.name, *outcome, report);
    } else {
      callbacks.notice(NotTimed(model.name, trial.target, outcome.status().message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace hone::driver
