#include "src/driver/model_timing.h"

#include "absl/time/clock.h"
#include "src/base/text.h"
#include "src/model_timing/comparison.h"
#include "src/model_timing/model_trial.h"
#include "src/structure/structure.h"

namespace hone::driver {
namespace {

// The estimate is for a slow core, so a little less will do.
constexpr double kLeastOfEstimate = 0.7;

absl::StatusOr<ModelTiming::Outcome> TimeModel(const ModelToTime& model, const ModelSlot& slot, Runner& runner,
                                               Log& log, absl::Time deadline) {
  HONE_RETURN_IF_ERROR(model.structure.status());
  std::set<std::string> keys;
  for (const TaskUses& uses : model.tunable.tasks) keys.insert(uses.key);
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, log.AllBest());
  const bool brief = absl::Now() + ComparisonTime(model.tunable.tasks, /*brief=*/false) * kLeastOfEstimate > deadline;
  const ModelTiming timing(slot, keys, ScheduleBook(records), model.node_names, brief);
  HONE_ASSIGN_OR_RETURN(const std::optional<ModelTime> stored, log.FindModelTime(slot));
  if (stored && timing.IsAnsweredBy(*stored)) return ModelTiming::Outcome{*stored};

  HONE_ASSIGN_OR_RETURN(const v1::TrialRequest request, timing.MakeRequest(*model.structure));
  HONE_ASSIGN_OR_RETURN(const v1::TrialResult result, runner.Run(request, absl::InfiniteFuture()));
  HONE_ASSIGN_OR_RETURN(ModelTiming::Outcome outcome, timing.Finish(result.model()));
  HONE_RETURN_IF_ERROR(log.AddModelTime(runner.Machine(), runner.LlvmVersion(), outcome.time, outcome.demotions));
  return outcome;
}

void AddToReport(const std::string& name, const ModelTiming::Outcome& outcome, TuningReport& report) {
  report.models.push_back({name, outcome.time});
  for (const Demotion& demotion : outcome.demotions) {
    report.models.back().demoted.push_back(demotion.slot.task);
    for (TaskReport& task : report.tasks) {
      if (task.best && task.best->slot == demotion.slot) demotion.ApplyTo(*task.best);
    }
  }
}

}  // namespace

std::optional<ModelToTime> PrepareTiming(const ImportedModel& imported, const TunableModel& tunable) {
  if (!CheckAllSupported(imported.graph()).ok()) return std::nullopt;
  ModelToTime model = {tunable, DescribeStructure(imported.sized, imported.file_bytes)};
  for (const Origin& origin : imported.graph().origins) model.node_names.push_back(Printable(origin.name));
  return model;
}

absl::Duration ModelTimingTime(const std::vector<ModelToTime>& models, bool brief) {
  absl::Duration total;
  for (const ModelToTime& model : models) total += ComparisonTime(model.tunable.tasks, brief);
  return total;
}

std::string NotTimed(const std::string& model, const std::string& target, absl::string_view cause) {
  return absl::StrCat(model, " was not timed as a whole for ", target, ": ", cause);
}

absl::Status TimeModels(const std::vector<ModelToTime>& models, Runner& runner, Log& log, absl::Time deadline,
                        const Callbacks& callbacks, TuningReport& report) {
  std::set<std::pair<std::string, int>> lanes;
  for (const TaskReport& entry : report.tasks) lanes.emplace(entry.task.target.name, entry.task.threads);
  const ScopedPhase phase(Phase::kModelTiming, callbacks);
  for (const auto& [target, threads] : lanes) {
    for (const ModelToTime& model : models) {
      const ModelSlot slot = {model.tunable.sha256, model.tunable.inputs, target, threads, runner.Machine().cpu()};
      const absl::StatusOr<ModelTiming::Outcome> outcome = TimeModel(model, slot, runner, log, deadline);
      if (callbacks.cancelled())
        return absl::CancelledError("interrupted while the built model was timed. The tuning results are stored");
      if (outcome.ok()) {
        AddToReport(model.tunable.name, *outcome, report);
      } else {
        callbacks.notice(NotTimed(model.tunable.name, target, outcome.status().message()));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace hone::driver
