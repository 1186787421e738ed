#include "server/job_lane.h"

#include "src/kernels/cpu/cpus.h"
#include "src/records/wire.h"

namespace hone {
namespace {

absl::StatusOr<std::vector<TaskUses>> TasksFor(const v1::ModelTasks& model, const Target& target) {
  std::vector<TaskUses> tasks;
  for (const v1::ModelTasks::Uses& uses : target.architecture() == Architecture::kX86 ? model.x86() : model.arm()) {
    HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(uses.key()));
    if (uses.layers_size() != uses.positions_size()) return absl::DataLossError("its record in the log is damaged");
    HONE_ASSIGN_OR_RETURN(const ValueClass values, ValuesOrUsual(task, uses.values()));
    tasks.push_back({task,
                     uses.key(),
                     {uses.layers().begin(), uses.layers().end()},
                     {uses.positions().begin(), uses.positions().end()},
                     values});
  }
  return tasks;
}

v1::Job::Lane::Ending ToWire(TuningReport::Ending ending) {
  return ending == TuningReport::kOutOfTime     ? v1::Job::Lane::BUDGET
         : ending == TuningReport::kOutOfTrials ? v1::Job::Lane::TRIALS
                                                : v1::Job::Lane::CONVERGED;
}

bool CanServe(const ConnectedWorker& worker, const WorkerNeed& need) {
  return worker.set_aside.empty() && need.MetBy(*worker.description);
}

}  // namespace

// The CPU itself comes first, and then one that has its tiles. A change of stand-in starts the lane afresh, so the one
// that it has is waited for.
absl::StatusOr<const v1::Worker*> JobLane::ChooseWorker(const Turn& turn) const {
  const auto find = [&](const std::string& measured_on) -> const v1::Worker* {
    const WorkerNeed need = {cpu(), threads(), measured_on};
    const auto found =
        std::ranges::find_if(turn.workers, [&](const ConnectedWorker& worker) { return CanServe(worker, need); });
    return found == turn.workers.end() ? nullptr : found->description.get();
  };
  if (find("") == nullptr || find(cpu()) != nullptr) return find(cpu());
  const std::string& present = saved_.measured_on();
  HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(cpu()));
  const auto times_all_of_it = [&](const std::string& measuring) {
    return AsMeasuredOn(target, measuring).isa == target.isa;
  };
  for (const ConnectedWorker& worker : turn.workers) {
    const std::string& measuring = worker.description->machine().cpu();
    if (!times_all_of_it(present) && times_all_of_it(measuring) && find(measuring) != nullptr) return find(measuring);
  }
  if (!present.empty() && (find(present) != nullptr || !HasLostItsWorkers(turn))) return find(present);
  HONE_ASSIGN_OR_RETURN(const std::string built_from, turn.log.FirstToMeasure(cpu(), threads()));
  return find(built_from) != nullptr ? find(built_from) : find("");
}

void JobLane::SpendTime(const Turn& turn) {
  const WorkerNeed need = {cpu(), threads(), saved_.measured_on()};
  int32_t workers = 0;
  absl::Duration confirmed;
  unconfirmed_ += turn.since_last;
  const absl::Time heard_before = last_heard_;
  for (const ConnectedWorker& worker : turn.workers) {
    if (!CanServe(worker, need)) continue;
    ++workers;
    if (worker.heard > heard_before)
      confirmed = std::max(confirmed, std::min(unconfirmed_, worker.heard - worker.joined));
    last_heard_ = std::max(last_heard_, worker.heard);
  }
  if (last_heard_ > heard_before) unconfirmed_ = absl::ZeroDuration();
  if (models_ == nullptr) saved_.set_seconds(saved_.seconds() + absl::ToDoubleSeconds(confirmed));
  saved_.set_workers(workers);
}

void JobLane::LeaveOut(Dispatcher& dispatcher) {
  Release(dispatcher);
  saved_.set_ending(v1::Job::Lane::LEFT_OUT);
  saved_.clear_waiting_for();
}

absl::Status JobLane::CheckDefaults() const {
  HONE_CHECK(ended());
  for (const v1::Job::TaskResult& task : saved_.tasks()) {
    if (!task.failure().empty()) return DefaultFailed(task.key(), cpu(), task.failure());
  }
  return absl::OkStatus();
}

absl::Status JobLane::Bind(const v1::Worker& worker, Turn& turn) {
  Release(turn.dispatcher);
  if (worker.machine().cpu() != saved_.measured_on()) {  // Times from another CPU are of no use to this one.
    v1::Job::Lane fresh;
    fresh.set_cpu(cpu());
    fresh.set_threads(threads());
    saved_ = fresh;
  }
  HONE_ASSIGN_OR_RETURN(const Target named, TargetNamed(cpu()));
  const Target target = AsMeasuredOn(named, worker.machine().cpu());
  std::vector<TuningTask> tasks;
  for (const v1::ModelTasks& model : spec_.models()) {
    HONE_ASSIGN_OR_RETURN(const std::vector<TaskUses> uses, TasksFor(model, target));
    AddTuningTasks(uses, target, threads(), tasks);
    turn.writes.steps.emplace_back(
        [uses, cpu = cpu(), sha256 = model.sha256(), inputs = model.inputs(), name = model.name()](Log& log) {
          return log.AddModel(sha256, inputs, name, cpu, uses);
        });
  }
  OutliersOfTasks outliers;
  for (const auto& [key, word] : spec_.options().outliers())
    outliers[key] = ParseValueClass(word).value_or(ValueClass()).outliers;
  SetOutliers(outliers, tasks);
  const double peak = std::ranges::find(worker.targets(), cpu(), &v1::Worker::Target::cpu)->peak_macs_per_second();
  turn.writes.steps.emplace_back([machine = worker.machine(), cpu = cpu(), peak](Log& log) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t id, log.AddMachine(machine));
    return log.SetPeak(id, cpu, peak);
  });
  const bool random = spec_.options().search() == v1::JobOptions::RANDOM;
  HONE_ASSIGN_OR_RETURN(
      campaign_,
      Campaign::Open(turn.bench_for(worker.machine()), tasks,
                     {random ? Strategy::kRandom : Strategy::kModel, spec_.options().seed(), {{cpu(), peak}}}));
  saved_.set_measured_on(worker.machine().cpu());
  saved_.set_peak_macs_per_second(peak);
  queue_ = turn.dispatcher.OpenQueue(job_, {cpu(), threads(), saved_.measured_on()});
  return absl::OkStatus();
}

void JobLane::Release(Dispatcher& dispatcher) {
  if (campaign_ == nullptr) return;
  saved_ = Snapshot();
  saved_.clear_workers();

  dispatcher.CloseQueue(std::exchange(queue_, 0));
  campaign_.reset();
  models_.reset();
}

std::string JobLane::DescribeWait(const std::vector<ConnectedWorker>& workers) const {
  const std::string flags = absl::StrCat("--cpu ", cpu(), threads() > 1 ? absl::StrCat(" --threads ", threads()) : "");
  for (const ConnectedWorker& worker : workers) {
    if (!worker.set_aside.empty() && WorkerNeed{cpu(), threads()}.MetBy(*worker.description))
      return absl::StrCat("a sound worker for ", cpu(), ": ", worker.description->name(), " is set aside, because ",
                          worker.set_aside);
  }
  return absl::StrCat("a worker for ", cpu(), threads() > 1 ? absl::StrCat(" with ", threads(), " threads") : "",
                      ": start `hone worker ", flags, "` on such a machine");
}

absl::Status JobLane::Advance(Turn& turn, std::optional<int64_t> trials) {
  if (ended()) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(const v1::Worker* chosen, ChooseWorker(turn));
  saved_.set_waiting_for(chosen == nullptr ? DescribeWait(turn.workers) : "");
  saved_.clear_workers();
  unattended_ = chosen == nullptr ? unattended_ + turn.since_last : absl::ZeroDuration();
  if (chosen == nullptr) return absl::OkStatus();
  if (campaign_ == nullptr || chosen->machine().cpu() != saved_.measured_on())
    HONE_RETURN_IF_ERROR(Bind(*chosen, turn));
  SpendTime(turn);
  if (models_ == nullptr) HONE_RETURN_IF_ERROR(Search(turn, trials));
  return models_ == nullptr ? absl::OkStatus() : TimeModels(turn);
}

absl::Status JobLane::Search(Turn& turn, std::optional<int64_t> trials) {
  const double budget = spec_.options().budget_seconds();
  const Allowance allowance = {budget > 0 ? absl::Seconds(budget) : absl::InfiniteDuration(),
                               absl::Seconds(saved_.seconds()),
                               trials ? std::optional(*trials - saved_.trials()) : std::nullopt, saved_.workers()};
  HONE_ASSIGN_OR_RETURN(auto requests, campaign_->Next(turn.dispatcher.Shortfall(queue_), allowance));
  turn.dispatcher.Push(queue_, std::move(requests));
  if (!campaign_->done()) return absl::OkStatus();
  // A new queue, so that no late answer to the search is taken for a model's.
  turn.dispatcher.CloseQueue(queue_);
  queue_ = turn.dispatcher.OpenQueue(job_, {cpu(), threads(), saved_.measured_on()});
  HONE_ASSIGN_OR_RETURN(models_, LaneModels::Open(spec_, Snapshot(), turn.log));
  return absl::OkStatus();
}

absl::Status JobLane::TimeModels(Turn& turn) {
  const TuningReport& report = campaign_->Report();
  // If a default schedule has failed, so will the job.
  if (report.CheckDefaults().ok()) {
    HONE_ASSIGN_OR_RETURN(const std::optional<v1::TrialRequest> request, models_->Next(turn.log));
    if (request) turn.dispatcher.Push(queue_, {{0, *request}});
    if (!models_->done()) return absl::OkStatus();
  }
  saved_.set_ending(ToWire(report.ending));
  const std::unique_ptr<LaneModels> models = std::move(models_);
  Release(turn.dispatcher);
  models->AddTo(saved_);
  return absl::OkStatus();
}

bool JobLane::Take(const Answer& answer, Turn& turn) {
  if (answer.queue != queue_) return false;
  if (models_ != nullptr) {
    models_->Take(answer, turn.writes);
    return true;
  }
  Findings findings = campaign_->Finish(answer.ticket, answer.result, answer.took);
  for (size_t i = 0; i < findings.trials.size(); ++i)
    findings.trials[i].uid = answer.assignment + findings.schedules[i];
  turn.writes.steps.emplace_back([findings = std::move(findings), worker = answer.worker](Log& log) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t machine, log.AddMachine(worker->machine()));
    return log.AddTrials(machine, worker->llvm_version(), findings.trials, findings.best);
  });
  return true;
}

v1::Job::Lane JobLane::Snapshot() {
  v1::Job::Lane lane = saved_;
  if (campaign_ == nullptr) return lane;
  const TuningReport& report = campaign_->Report();
  lane.set_trials(lane.trials() + report.trials);
  for (const auto& [outcome, count] : report.failures) (*lane.mutable_failures())[outcome] += count;
  lane.set_default_us(report.Total(&BestRecord::default_us));
  lane.set_best_us(report.Total(&BestRecord::best_us));
  for (int i = 0; i < std::ssize(report.tasks); ++i) {
    const TaskReport& task = report.tasks[i];
    v1::Job::TaskResult& result = i < lane.tasks_size() ? *lane.mutable_tasks(i) : *lane.add_tasks();
    result.set_key(task.best ? task.best->slot.task : Key(task.task.task));
    result.set_count(task.task.count);
    result.set_trials(result.trials() + task.trials);
    result.set_failure(task.failure);
    result.set_disturbed(task.disturbed);
    if (task.best) *result.mutable_best() = ToWire(*task.best);
  }
  return lane;
}

}  // namespace hone
