#include "server/lane_models.h"

#include "src/kernels/cpu/cpus.h"
#include "src/records/wire.h"
#include "worker/model_trial/comparison.h"

namespace hone {

absl::StatusOr<std::unique_ptr<LaneModels>> LaneModels::Open(const v1::JobSpec& spec, const v1::Job::Lane& lane,
                                                             Log& log) {
  std::map<Slot, BestRecord> fresh;
  for (const v1::Job::TaskResult& task : lane.tasks()) {
    const BestRecord record = FromWire(task.best());
    if (task.has_best()) fresh.emplace(record.slot, record);
  }
  // The order decides among stand-ins, so a record keeps its place.
  HONE_ASSIGN_OR_RETURN(std::vector<BestRecord> records, log.AllBest());
  for (BestRecord& record : records) {
    if (record.measured_on == lane.measured_on() && fresh.contains(record.slot)) record = fresh.at(record.slot);
  }
  for (const auto& [slot, record] : fresh) records.push_back(record);
  HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(lane.cpu()));
  const ModelSlot slot = {.target = lane.cpu(), .threads = lane.threads(), .measured_on = lane.measured_on()};
  const double budget = spec.options().budget_seconds() > 0 ? spec.options().budget_seconds() : lane.seconds();
  const absl::Duration search = absl::Seconds(budget * ShareOfSearch(lane.threads())) / std::max(spec.models_size(), 1);
  return std::make_unique<LaneModels>(spec, slot, target.architecture(), ScheduleBook(records), search);
}

ModelTiming LaneModels::TimingOf(const v1::ModelTasks& model) const {
  ModelSlot slot = slot_;
  slot.sha256 = model.sha256();
  slot.inputs = model.inputs();
  std::set<std::string> keys;
  std::vector<TaskUses> tasks;
  for (const v1::ModelTasks::Uses& uses : architecture_ == Architecture::kX86 ? model.x86() : model.arm()) {
    keys.insert(uses.key());
    if (const absl::StatusOr<Task> task = ParseKey(uses.key()); task.ok())
      tasks.push_back({*task, uses.key(), {uses.layers().begin(), uses.layers().end()}});
  }
  const TimingCosts costs =
      EstimateCosts(tasks, *IsaOfTarget(slot.target, slot.measured_on), static_cast<int>(slot.threads));
  const absl::Duration search = search_ >= costs.least_search ? search_ : absl::ZeroDuration();
  return {slot, keys, book_, {model.node_names().begin(), model.node_names().end()}, {.search = search}};
}

absl::StatusOr<std::optional<v1::TrialRequest>> LaneModels::Next(Log& log) {
  while (!out_ && !done()) {
    const v1::ModelTasks& model = spec_.models(next_++);
    if (!model.has_structure()) continue;
    v1::Job::BuiltModel& built = built_.emplace_back();
    built.set_name(model.name());
    ModelTiming timing = TimingOf(model);
    HONE_ASSIGN_OR_RETURN(const std::optional<ModelTime> stored, log.FindModelTime(timing.slot()));
    if (stored && timing.IsAnsweredBy(*stored)) {
      *built.mutable_time() = ToWire(*stored);
      continue;
    }
    const auto trials_of = [&](const Slot& task) { return log.Trials(task, slot_.measured_on); };
    absl::StatusOr<v1::TrialRequest> request = timing.MakeRequest(model.structure(), trials_of);
    built.set_failure(std::string(request.status().message()));
    if (!request.ok()) continue;
    out_ = std::move(timing);
    return *std::move(request);
  }
  return std::nullopt;
}

void LaneModels::Take(const Answer& answer, LogWrites& writes) {
  HONE_CHECK(out_.has_value());
  const absl::StatusOr<ModelTiming::Outcome> outcome = out_->Finish(answer.result.model());
  out_.reset();
  v1::Job::BuiltModel& built = built_.back();
  built.set_failure(std::string(outcome.status().message()));
  if (!outcome.ok()) return;
  *built.mutable_time() = ToWire(outcome->time);
  for (const Demotion& demotion : outcome->verdicts.demotions) {
    built.add_demoted(demotion.slot.task);
    changed_.insert(demotion.slot);
  }
  for (const Revision& revision : outcome->verdicts.revisions) {
    built.add_revised(revision.slot.task);
    changed_.insert(revision.slot);
  }
  book_.Apply(outcome->verdicts);
  writes.steps.emplace_back([outcome = *outcome, worker = answer.worker](Log& log) {
    return log.AddModelTime(worker->machine(), worker->llvm_version(), outcome.time, outcome.verdicts);
  });
}

void LaneModels::AddTo(v1::Job::Lane& lane) const {
  lane.mutable_models()->Assign(built_.begin(), built_.end());
  for (v1::Job::TaskResult& task : *lane.mutable_tasks()) {
    const Slot slot = {task.key(), slot_.target, slot_.threads};
    if (task.has_best() && changed_.contains(slot)) *task.mutable_best() = ToWire(book_.records().at(slot));
  }
}

}  // namespace hone
