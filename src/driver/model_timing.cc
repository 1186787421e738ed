#include "src/driver/model_timing.h"

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "src/cpu/cpus.h"
#include "src/cpu/machine.h"
#include "src/model_timing/comparison.h"

namespace hone::driver {
namespace {

// The estimate is for a slow core, so a little less will do.
constexpr double kLeastOfEstimate = 0.7;

bool CanBeBuilt(const ModelToTime& model) { return CheckAllSupported(model.imported.graph()).ok(); }

// One for each CPU and thread count of the report that this machine can run.
std::vector<ComparisonOptions> ComparisonsFor(const TuningReport& report, const Callbacks& callbacks) {
  std::map<std::pair<std::string, int>, Target> distinct;
  for (const TaskReport& entry : report.tasks) {
    const TuningTask& task = entry.task;
    if (HostRuns(task.target) && CheckThreadsFit(task.threads).ok())
      distinct.emplace(std::pair(task.target.name, task.threads), AsRunHere(task.target));
  }
  std::vector<ComparisonOptions> comparisons;
  comparisons.reserve(distinct.size());
  for (const auto& [name_and_threads, target] : distinct) {
    comparisons.push_back({.target = target,
                           .threads = name_and_threads.second,
                           .cpu = MeasuringTarget().name,
                           .cancelled = callbacks.cancelled});
  }
  return comparisons;
}

// Else the time would be that of a program which no build emits.
absl::Status CheckRunsItsSchedules(const TunableModel& model, const ScheduleBook& book,
                                   const ComparisonOptions& options) {
  HONE_ASSIGN_OR_RETURN(const Target named, TargetNamed(options.target.name));
  if (named.isa == options.target.isa) return absl::OkStatus();
  for (const TaskUses& uses : model.tasks) {
    HONE_ASSIGN_OR_RETURN(const Choice choice, book.Choose(uses.task, named, options.threads));
    if (choice.record && choice.plan->dot.multiply.on_tiles)
      return absl::FailedPreconditionError("its schedules use AMX, and this machine has none to use");
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelReport> TimeModel(const ModelToTime& model, ComparisonOptions options, const TimingStore& store,
                                      absl::Time deadline) {
  options.weight_room = DefaultWeightRoom(model.imported.file_bytes);
  const TunableModel& tunable = model.tunable;
  const ModelSlot slot = {tunable.sha256, tunable.inputs, options.target.name, options.threads, options.cpu};
  std::set<std::string> keys;
  for (const TaskUses& uses : tunable.tasks) keys.insert(uses.key);
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, store.best());
  ScheduleBook book(records);
  HONE_RETURN_IF_ERROR(CheckRunsItsSchedules(tunable, book, options));
  HONE_ASSIGN_OR_RETURN(const std::optional<ModelTime> stored, store.find(slot));
  if (stored && stored->schedules == book.Digest(keys, slot.target, slot.threads))
    return ModelReport{.name = tunable.name, .time = *stored};

  const absl::Duration needed = ComparisonTime(tunable.tasks);
  if (absl::Now() + needed * kLeastOfEstimate > deadline) {
    return absl::DeadlineExceededError(absl::StrFormat(
        "that takes about %.0f s of the budget; `--trials 0` does it alone", absl::ToDoubleSeconds(needed)));
  }
  HONE_ASSIGN_OR_RETURN(const Comparison comparison, CompareWithDefault(model.imported.sized, book, options));
  for (const Demotion& demotion : comparison.demotions) book.Demote(demotion);
  const ModelTime time = {.slot = slot,
                          .schedules = book.Digest(keys, slot.target, slot.threads),
                          .default_us = comparison.default_us,
                          .tuned_us = comparison.tuned_us};
  HONE_RETURN_IF_ERROR(store.add(time, comparison.demotions));
  return ModelReport{.name = tunable.name, .time = time, .demotions = comparison.demotions};
}

void AddToReport(const ModelReport& model, TuningReport& report) {
  report.models.push_back(model);
  for (const Demotion& demotion : model.demotions) {
    for (TaskReport& task : report.tasks) {
      if (task.best && task.best->slot == demotion.slot) demotion.ApplyTo(*task.best);
    }
  }
}

}  // namespace

absl::Duration ModelTimingTime(const std::vector<ModelToTime>& models) {
  absl::Duration total;
  for (const ModelToTime& model : models) {
    if (CanBeBuilt(model)) total += ComparisonTime(model.tunable.tasks);
  }
  return total;
}

absl::Status TimeModels(const std::vector<ModelToTime>& models, const TimingStore& store, absl::Time deadline,
                        const Callbacks& callbacks, TuningReport& report) {
  const std::vector<ComparisonOptions> comparisons = ComparisonsFor(report, callbacks);
  const ScopedPhase phase(Phase::kModelTiming, callbacks);
  for (const ComparisonOptions& comparison : comparisons) {
    for (const ModelToTime& model : models) {
      if (!CanBeBuilt(model)) continue;
      const absl::StatusOr<ModelReport> timed = TimeModel(model, comparison, store, deadline);
      if (callbacks.cancelled())
        return absl::CancelledError("interrupted while the built model was timed. The tuning results are stored");
      if (timed.ok()) {
        AddToReport(*timed, report);
      } else {
        callbacks.notice(absl::StrCat(model.tunable.name, " was not timed as a whole for ", comparison.target.name,
                                      ": ", timed.status().message()));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace hone::driver
