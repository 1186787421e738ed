#include "server/lane_models.h"

#include "src/kernels/cpu/cpus.h"
#include "src/records/wire.h"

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
  return std::make_unique<LaneModels>(spec, slot, target.architecture(), ScheduleBook(records));
}

ModelTiming LaneModels::TimingOf(const v1::ModelTasks& model) const {
  ModelSlot slot = slot_;
  slot.sha256 = model.sha256();
  slot.inputs = model.inputs();
  std::set<std::string> keys;
  for (const v1::ModelTasks::Uses& uses : architecture_ == Architecture::kX86 ? model.x86() : model.arm())
    keys.insert(uses.key());
  return {slot, keys, book_, {model.node_names().begin(), model.node_names().end()}, /*options=*/{}};
}

absl::StatusOr<std::optional<v1::TrialRequest>> LaneModels::Next(Log& log) {
  while (!out_ && !done()) {
    const v1::ModelTasks& model = spec_.models(next_++);
    if (!model.has_structure()) continue;
    v1::Job::BuiltModel& built = built_.emplace_back();
    built.set_name(model.name());
    ModelTiming timing = TimingOf(model);
    HONE_ASSIGN_OR_RETURN(const std::optional<ModelTime> stored, timing.FindStored(log));
    if (stored) {
      *built.mutable_time() = ToWire(*stored);
      continue;
    }
    absl::StatusOr<v1::TrialRequest> request = timing.MakeRequest(model.structure());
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
  for (const Demotion& demotion : outcome->demotions) {
    built.add_demoted(demotion.slot.task);
    changed_.insert(demotion.slot);
    book_.Apply(demotion);
  }
  writes.steps.emplace_back([outcome = *outcome, worker = answer.worker](Log& log) {
    return log.AddModelTime(worker->machine(), worker->llvm_version(), outcome.time, outcome.demotions);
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
