#include "tuner/workbench.h"

#include "absl/time/clock.h"

namespace hone {

absl::StatusOr<std::shared_ptr<TaskTuner>> Workbench::TunerFor(const TuningTask& task) {
  std::weak_ptr<TaskTuner>& known = tuners_[{Key(task.task), task.target.name, task.threads}];
  if (std::shared_ptr<TaskTuner> tuner = known.lock()) return tuner;
  HONE_ASSIGN_OR_RETURN(const Schedule default_schedule, DefaultSchedule(task.task, *task.target.isa, task.threads));
  auto tuner = std::make_shared<TaskTuner>(task, machine_, default_schedule);
  HONE_ASSIGN_OR_RETURN(const std::vector<TrialRecord> trials, log_.Trials(tuner->slot(), machine_.cpu()));
  tuner->Recall(trials);
  HONE_RETURN_IF_ERROR(RefreshBest(*tuner));
  known = tuner;
  return tuner;
}

absl::Status Workbench::RefreshBest(TaskTuner& tuner) {
  HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> stored, log_.Best(tuner.slot(), machine_.cpu()));
  tuner.SetStoredBest(stored);
  return absl::OkStatus();
}

absl::Status Workbench::LearnFromLog(const Target& target, int threads, absl::Duration limit) {
  if (!learnt_.emplace(target.name, threads).second) return absl::OkStatus();
  const absl::Time deadline = absl::Now() + limit;
  HONE_ASSIGN_OR_RETURN(const std::vector<TrialRecord> trials,
                        log_.Trials({"", target.name, threads}, machine_.cpu(), CostModel::kMaxExamples));
  std::map<std::string, TaskSearch> searches;
  for (const TrialRecord& trial : trials) {
    if (!searches.contains(trial.slot.task)) {
      if (absl::Now() > deadline) continue;
      HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(trial.slot.task));
      HONE_ASSIGN_OR_RETURN(const Schedule baseline, DefaultSchedule(task, *target.isa, threads));
      searches.try_emplace(trial.slot.task, task, *target.isa, threads, machine_, baseline);
    }
    const TaskSearch& search = searches.at(trial.slot.task);
    if (const auto legal = search.space().Normalize(trial.schedule))
      model_.Add(search.featurizer().Describe(*legal), trial.relative);
  }
  return absl::OkStatus();
}

}  // namespace hone
