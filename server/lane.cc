#include "server/lane.h"

#include "src/log/wire.h"
#include "src/target/cpus.h"

namespace hone {
namespace {

absl::StatusOr<std::vector<TaskUses>> TasksFor(const v1::ModelTasks& model, const Target& target) {
  std::vector<TaskUses> tasks;
  for (const v1::ModelTasks::Uses& uses : target.architecture() == Architecture::kX86 ? model.x86() : model.arm()) {
    HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(uses.key()));
    tasks.push_back({task,
                     uses.key(),
                     {uses.layers().begin(), uses.layers().end()},
                     {uses.positions().begin(), uses.positions().end()}});
  }
  return tasks;
}

v1::Job::Lane::Ending ToWire(TuningReport::Ending ending) {
  return ending == TuningReport::kOutOfTime     ? v1::Job::Lane::BUDGET
         : ending == TuningReport::kOutOfTrials ? v1::Job::Lane::TRIALS
                                                : v1::Job::Lane::CONVERGED;
}

// A worker on the CPU itself comes before a stand-in, and the kind that measured so far before any other.
const v1::Worker* ChooseWorker(const std::vector<ConnectedWorker>& workers, const v1::Job::Lane& lane) {
  const auto rank = [&](const v1::Worker& worker) {
    return worker.machine().cpu() == lane.cpu() ? 0 : worker.machine().cpu() == lane.measured_on() ? 1 : 2;
  };
  const WorkerNeed need = {lane.cpu(), lane.threads()};
  const v1::Worker* chosen = nullptr;
  for (const auto& [worker, set_aside] : workers) {
    if (set_aside.empty() && need.MetBy(*worker) && (chosen == nullptr || rank(*worker) < rank(*chosen)))
      chosen = worker.get();
  }
  return chosen;
}

}  // namespace

absl::Status Lane::Bind(const v1::Worker& worker, Turn& turn) {
  Release(turn.dispatcher);
  HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(cpu()));
  std::vector<TuningTask> tasks;
  for (const v1::ModelTasks& model : spec_.models()) {
    HONE_ASSIGN_OR_RETURN(const std::vector<TaskUses> uses, TasksFor(model, target));
    AddTuningTasks(uses, target, threads(), tasks);
    turn.writes.steps.emplace_back(
        [uses, cpu = cpu(), sha256 = model.sha256(), inputs = model.inputs(), name = model.name()](Log& log) {
          return log.AddModel(sha256, inputs, name, cpu, uses);
        });
  }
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

void Lane::Release(Dispatcher& dispatcher) {
  if (campaign_ == nullptr) return;
  saved_ = Snapshot();
  saved_.clear_workers();
  defaults_ = campaign_->Report().CheckDefaults();
  dispatcher.CloseQueue(std::exchange(queue_, 0));
  campaign_.reset();
}

std::string Lane::DescribeWait(const std::vector<ConnectedWorker>& workers) const {
  const std::string flags = absl::StrCat("--cpu ", cpu(), threads() > 1 ? absl::StrCat(" --threads ", threads()) : "");
  for (const auto& [worker, set_aside] : workers) {
    if (WorkerNeed{cpu(), threads()}.MetBy(*worker))
      return absl::StrCat("a sound worker for ", cpu(), ": ", worker->name(), " is set aside, because ", set_aside);
  }
  return absl::StrCat("a worker for ", cpu(), threads() > 1 ? absl::StrCat(" with ", threads(), " threads") : "",
                      ": start `hone worker ", flags, "` on such a machine");
}

absl::Status Lane::Advance(Turn& turn, std::optional<int64_t> trials) {
  if (ended()) return absl::OkStatus();
  const v1::Worker* chosen = ChooseWorker(turn.workers, saved_);
  saved_.set_waiting_for(chosen == nullptr ? DescribeWait(turn.workers) : "");
  if (saved_.workers() > 0 && campaign_ != nullptr)
    saved_.set_seconds(saved_.seconds() + absl::ToDoubleSeconds(turn.since_last));
  saved_.clear_workers();
  if (chosen == nullptr) return absl::OkStatus();
  if (campaign_ == nullptr || chosen->machine().cpu() != saved_.measured_on())
    HONE_RETURN_IF_ERROR(Bind(*chosen, turn));
  const WorkerNeed need = {cpu(), threads(), saved_.measured_on()};
  saved_.set_workers(static_cast<int32_t>(std::ranges::count_if(turn.workers, [&](const ConnectedWorker& worker) {
    return worker.set_aside.empty() && need.MetBy(*worker.description);
  })));

  const double budget = spec_.options().budget_seconds();
  const Allowance allowance = {budget > 0 ? absl::Seconds(budget) : absl::InfiniteDuration(),
                               absl::Seconds(saved_.seconds()),
                               trials ? std::optional(*trials - saved_.trials()) : std::nullopt, saved_.workers()};
  HONE_ASSIGN_OR_RETURN(auto requests, campaign_->Next(turn.dispatcher.Shortfall(queue_), allowance));
  turn.dispatcher.Push(queue_, std::move(requests));
  if (campaign_->done()) {
    saved_.set_ending(ToWire(campaign_->Report().ending));
    Release(turn.dispatcher);
  }
  return absl::OkStatus();
}

bool Lane::Take(const Answer& answer, Turn& turn) {
  if (answer.queue != queue_) return false;
  Findings findings = campaign_->Finish(answer.ticket, answer.result, answer.took);
  for (size_t i = 0; i < findings.trials.size(); ++i)
    findings.trials[i].uid = answer.assignment + findings.schedules[i];
  turn.writes.steps.emplace_back([findings = std::move(findings), worker = answer.worker](Log& log) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t machine, log.AddMachine(worker->machine()));
    return log.AddTrials(machine, worker->llvm_version(), findings.trials, findings.best);
  });
  return true;
}

v1::Job::Lane Lane::Snapshot() {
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
    if (task.best) *result.mutable_best() = ToWire(*task.best);
  }
  return lane;
}

}  // namespace hone
