#include "tuner/workbench.h"

#include "absl/time/clock.h"
#include "src/kernels/families/defaults.h"

namespace hone {
namespace {

// With this many examples, those of other CPUs and targets would only slow the training.
constexpr int64_t kEnoughExamples = 1500;
constexpr size_t kMostHintsOfEachKind = 40;

}  // namespace

absl::StatusOr<std::shared_ptr<TaskTuner>> Workbench::TunerFor(const TuningTask& task) {
  std::weak_ptr<TaskTuner>& known = tuners_[{Key(task.task), task.target.name, task.threads}];
  if (std::shared_ptr<TaskTuner> tuner = known.lock()) return tuner;
  HONE_ASSIGN_OR_RETURN(const std::vector<Schedule> defaults,
                        DefaultSchedules(task.task, *task.target.isa, task.threads));
  const Slot slot = {Key(task.task), task.target.name, task.threads};
  HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> stored, log_.Best(slot, machine_.cpu()));
  const ValueClass::Outliers earlier = stored ? stored->values.value_or(ValueClass()).outliers : ValueClass::kUnknown;
  // A job without samples goes on with what an earlier one's showed. Trials on other inputs say little about these.
  TuningTask informed = task;
  if (task.values.outliers == ValueClass::kUnknown) informed.values.outliers = earlier;
  auto tuner = std::make_shared<TaskTuner>(informed, machine_, defaults, quiet_levels_);
  if (!stored || informed.values.outliers == earlier) {
    HONE_ASSIGN_OR_RETURN(const std::vector<TrialRecord> trials, log_.Trials(slot, machine_.cpu()));
    tuner->Recall(trials);
  }
  tuner->SetStoredBest(stored);
  known = tuner;
  return tuner;
}

absl::Status Workbench::RefreshBest(TaskTuner& tuner) {
  HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> stored, log_.Best(tuner.slot(), machine_.cpu()));
  tuner.SetStoredBest(stored);
  return absl::OkStatus();
}

absl::Status Workbench::ReadWinners() {
  HONE_ASSIGN_OR_RETURN(std::vector<BestRecord> records, log_.AllBest());
  std::map<std::pair<std::string, std::string>, const Isa*> isas;
  winners_.clear();
  std::ranges::reverse(records);
  for (const BestRecord& record : records) {
    const auto [isa, is_new] = isas.try_emplace({record.slot.target, record.measured_on});
    if (is_new) isa->second = isa_of_(record.slot.target, record.measured_on);
    if (isa->second != nullptr) winners_.push_back({isa->second, record});
  }
  return absl::OkStatus();
}

std::vector<Workbench::Source> Workbench::SourcesFor(const Target& target, int threads) const {
  std::set<std::pair<std::array<bool, 3>, Source>> by_differences = {{{}, {target.name, threads, machine_.cpu()}}};
  for (const auto& [isa, record] : winners_) {
    if (isa != target.isa) continue;  // What another instruction set teaches misleads more than it helps.
    by_differences.insert(
        {{record.measured_on != machine_.cpu(), record.slot.threads != threads, record.slot.target != target.name},
         {record.slot.target, record.slot.threads, record.measured_on}});
  }
  std::vector<Source> sources;
  for (const auto& [differences, source] : by_differences) sources.push_back(source);
  return sources;
}

absl::StatusOr<std::vector<CostModel::Example>> Workbench::ReadExamples(const Source& source, int64_t count,
                                                                        absl::Time deadline) {
  HONE_ASSIGN_OR_RETURN(const std::vector<TrialRecord> trials,
                        log_.Trials({"", source.target, source.threads}, source.measured_on, count));
  HONE_ASSIGN_OR_RETURN(auto machines, log_.Machines());
  const Isa* isa = isa_of_(source.target, source.measured_on);
  const auto threads = static_cast<int>(source.threads);
  std::map<std::string, TaskSearch> searches;
  std::vector<CostModel::Example> examples;
  for (const TrialRecord& trial : trials) {
    if (!searches.contains(trial.slot.task)) {
      if (isa == nullptr || absl::Now() > deadline) continue;
      const absl::StatusOr<Task> task = ParseKey(trial.slot.task);
      const absl::StatusOr<std::vector<Schedule>> defaults =
          task.ok() ? DefaultSchedules(*task, *isa, threads) : task.status();
      if (!defaults.ok()) continue;
      searches.try_emplace(trial.slot.task, *task, *isa, threads, machines[source.measured_on], *defaults);
    }
    const TaskSearch& search = searches.at(trial.slot.task);
    if (const auto legal = search.space().Normalize(trial.schedule))
      examples.push_back(search.ExampleOf(*legal, trial.relative));
  }
  return examples;
}

absl::Status Workbench::LearnFromLog(const Target& target, int threads, absl::Duration limit) {
  if (!prepared_.emplace(target.name, threads).second) return absl::OkStatus();
  const absl::Time deadline = absl::Now() + limit;
  HONE_RETURN_IF_ERROR(ReadWinners());
  std::vector<CostModel::Example> examples;
  const std::vector<Source> sources = SourcesFor(target, threads);
  for (const Source& source : sources) {
    const int64_t wanted =
        (&source == sources.data() ? CostModel::kMaxExamples : kEnoughExamples - model_.size()) - std::ssize(examples);
    if (wanted <= 0 || absl::Now() > deadline) break;
    if (!learnt_.insert(source).second) continue;
    HONE_ASSIGN_OR_RETURN(const std::vector<CostModel::Example> more, ReadExamples(source, wanted, deadline));
    examples.insert(examples.begin(), more.begin(), more.end());  // The model forgets the first first.
  }
  for (const CostModel::Example& example : examples) model_.Add(example);
  return absl::OkStatus();
}

Hints Workbench::HintsFor(const TuningTask& task) const {
  const std::string key = Key(task.task);
  const Space space(task.task, *task.target.isa);
  Hints hints;
  for (const auto& [isa, record] : winners_) {
    if (record.best_us >= record.default_us || isa != task.target.isa ||
        !space.knobs().contains(record.schedule.algorithm()))
      continue;
    std::vector<Schedule>& list = record.slot.task == key ? hints.same_task : hints.other_tasks;
    if (list.size() < kMostHintsOfEachKind) list.push_back(record.schedule);
  }
  return hints;
}

}  // namespace hone
