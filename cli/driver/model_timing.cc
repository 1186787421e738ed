#include "cli/driver/model_timing.h"

#include "absl/time/clock.h"
#include "src/base/text.h"
#include "src/model/structure/structure.h"
#include "worker/model_trial/comparison.h"
#include "worker/model_trial/model_trial.h"

namespace hone::driver {
namespace {

// The estimate is for a slow core, so a little less will do.
constexpr double kLeastOfEstimate = 0.7;
// If timing the built models would take more of the budget than this, they are timed briefly, even beyond its end.
constexpr double kMostForTiming = 0.35;

absl::StatusOr<ModelTiming::Outcome> TimeModel(const ModelToTime& model, const ModelSlot& slot, Runner& runner,
                                               Log& log, const std::vector<BestRecord>& locked,
                                               const ModelTiming::Options& options) {
  HONE_RETURN_IF_ERROR(model.structure.status());
  std::set<std::string> keys;
  for (const TaskUses& uses : model.tunable.tasks) keys.insert(uses.key);
  HONE_ASSIGN_OR_RETURN(std::vector<BestRecord> records, log.AllBest());
  std::erase_if(records, [&](const BestRecord& record) { return options.fixed.contains(record.slot); });
  records.insert(records.end(), locked.begin(), locked.end());
  const ModelTiming timing(slot, keys, ScheduleBook(records), model.node_names, options);
  HONE_ASSIGN_OR_RETURN(const std::optional<ModelTime> stored, log.FindModelTime(slot));
  if (stored && timing.IsAnsweredBy(*stored)) return ModelTiming::Outcome{*stored};

  const auto trials_of = [&](const Slot& task) { return log.Trials(task, slot.measured_on); };
  HONE_ASSIGN_OR_RETURN(const v1::TrialRequest request, timing.MakeRequest(*model.structure, trials_of));
  HONE_ASSIGN_OR_RETURN(const v1::TrialResult result, runner.Run(request, absl::InfiniteFuture()));
  HONE_ASSIGN_OR_RETURN(ModelTiming::Outcome outcome, timing.Finish(result.model()));
  HONE_RETURN_IF_ERROR(log.AddModelTime(runner.Machine(), runner.LlvmVersion(), outcome.time, outcome.verdicts));
  return outcome;
}

void AddToReport(const std::string& name, const ModelTiming::Outcome& outcome, TuningReport& report) {
  ModelReport& model = report.models.emplace_back(ModelReport{name, outcome.time});
  for (const Demotion& demotion : outcome.verdicts.demotions) model.demoted.push_back(demotion.slot.task);
  for (const Revision& revision : outcome.verdicts.revisions) model.revised.push_back(revision.slot.task);
  for (TaskReport& task : report.tasks) {
    if (task.best) outcome.verdicts.ApplyTo(*task.best);
  }
}

}  // namespace

std::optional<ModelToTime> PrepareTiming(const ImportedModel& imported, const TunableModel& tunable) {
  if (!CheckAllSupported(imported.graph()).ok()) return std::nullopt;
  ModelToTime model = {tunable, DescribeStructure(imported.sized, imported.file_bytes)};
  for (const Origin& origin : imported.graph().origins) model.node_names.push_back(Printable(origin.name));
  return model;
}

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
        trials_.push_back({&model, target.name, threads, costs.brief, costs.thorough, costs.least_search});
      }
    }
  }
}

absl::Duration ModelTrials::Total(absl::Duration Trial::* part, size_t first) const {
  absl::Duration total;
  for (const Trial& trial : std::span(trials_).subspan(first)) total += trial.*part;
  return total;
}

absl::Duration ModelTrials::TimeToSearch(absl::Duration budget) const {
  absl::Duration total;
  for (const Trial& trial : trials_)
    total += std::min(budget * ShareOfSearch(trial.threads) / std::ssize(trials_), kLongestSearch);
  return total >= Total(&Trial::least_search) ? total : absl::ZeroDuration();
}

absl::Duration ModelTrials::TimeToKeep(absl::Duration budget) const {
  const absl::Duration most = budget * kMostForTiming;
  const absl::Duration thorough = Total(&Trial::thorough);
  return thorough <= most ? thorough + TimeToSearch(budget) : std::min(Total(&Trial::brief), most);
}

absl::Status ModelTrials::Run(Runner& runner, Log& log, const Deadlines& deadlines, const Callbacks& callbacks,
                              TuningReport& report) const {
  const ScopedPhase phase(Phase::kModelTiming, callbacks);
  std::set<Slot> fixed;
  for (const BestRecord& record : locked_) fixed.insert(record.slot);
  for (size_t index = 0; index < trials_.size(); ++index) {
    const Trial& trial = trials_[index];
    const absl::Time now = absl::Now();
    ModelTiming::Options options = {.brief = now + trial.thorough * kLeastOfEstimate > deadlines.timing,
                                    .fixed = fixed};
    const absl::Time end =
        std::min(deadlines.timing - Total(&Trial::thorough, index) * kLeastOfEstimate, deadlines.search);
    const absl::Duration spare = (end - now) / (trials_.size() - index);
    if (spare >= trial.least_search * kLeastOfEstimate) options.search = spare;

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
