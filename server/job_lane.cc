#include "server/job_lane.h"

#include "server/lane_capacity.h"
#include "server/lane_tuning.h"
#include "src/kernels/cpu/cpus.h"
#include "src/runtime/pool.h"

namespace hone {
namespace {

bool CanServe(const ConnectedWorker& worker, const WorkerNeed& need) {
  return worker.set_aside.empty() && need.MetBy(*worker.description);
}

}  // namespace

// The CPU itself comes first, and then one that has its tiles. A change of stand-in starts the lane afresh, so the one
// that it has is waited for. So is a worker with as many cores as the lane has been loading.
absl::StatusOr<const v1::Worker*> JobLane::ChooseWorker(const Turn& turn) const {
  const auto find = [&](const std::string& measured_on) -> const v1::Worker* {
    const bool keeps_cores = measured_on == saved_.measured_on() && !HasLostItsWorkers(turn);
    const WorkerNeed wanted = {cpu(), keeps_cores ? need().threads : threads(), measured_on};
    const auto found =
        std::ranges::find_if(turn.workers, [&](const ConnectedWorker& worker) { return CanServe(worker, wanted); });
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
  int32_t workers = 0;
  absl::Duration confirmed;
  unconfirmed_ += turn.since_last;
  const absl::Time heard_before = last_heard_;
  for (const ConnectedWorker& worker : turn.workers) {
    if (!CanServe(worker, need())) continue;
    ++workers;
    if (worker.heard > heard_before)
      confirmed = std::max(confirmed, std::min(unconfirmed_, worker.heard - worker.joined));
    last_heard_ = std::max(last_heard_, worker.heard);
  }
  if (last_heard_ > heard_before) unconfirmed_ = absl::ZeroDuration();
  if (work_->spends_budget()) saved_.set_seconds(saved_.seconds() + absl::ToDoubleSeconds(confirmed));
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

int32_t JobLane::CoresOnOffer(const v1::Worker& worker, const Turn& turn) const {
  if (!spec_.options().has_capacity()) return 0;
  int32_t cores = 1;
  for (const ConnectedWorker& other : turn.workers) {
    if (CanServe(other, {cpu(), 1, worker.machine().cpu()})) cores = std::max(cores, other.description->threads());
  }
  const int32_t most = spec_.options().capacity().most_cores();
  return std::min({cores, most > 0 ? most : cores, runtime::kMaxThreads});
}

absl::Status JobLane::Bind(const v1::Worker& worker, Turn& turn) {
  Release(turn.dispatcher);
  const int32_t cores = CoresOnOffer(worker, turn);
  // Times from another CPU, or under another load, are of no use to this one.
  if (worker.machine().cpu() != saved_.measured_on() || cores != saved_.cores()) {
    v1::Job::Lane fresh;
    fresh.set_cpu(cpu());
    fresh.set_threads(threads());
    fresh.set_measured_on(worker.machine().cpu());
    fresh.set_cores(cores);
    saved_ = fresh;
  }
  const double peak = std::ranges::find(worker.targets(), cpu(), &v1::Worker::Target::cpu)->peak_macs_per_second();
  turn.writes.steps.emplace_back([machine = worker.machine(), cpu = cpu(), peak](Log& log) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t id, log.AddMachine(machine));
    return log.SetPeak(id, cpu, peak);
  });
  saved_.set_peak_macs_per_second(peak);
  saved_.set_machine_cores(worker.machine().cores());
  HONE_ASSIGN_OR_RETURN(work_, spec_.options().has_capacity() ? StartLoadSearch(spec_, saved_, turn)
                                                              : StartTuning(spec_, saved_, worker, turn));
  queue_ = turn.dispatcher.OpenQueue(job_, need());
  return absl::OkStatus();
}

void JobLane::Release(Dispatcher& dispatcher) {
  if (work_ == nullptr) return;
  saved_ = Snapshot();
  saved_.clear_workers();
  dispatcher.CloseQueue(std::exchange(queue_, 0));
  work_.reset();
}

std::string JobLane::DescribeWait(const std::vector<ConnectedWorker>& workers) const {
  std::string flags = absl::StrCat("--cpu ", cpu(), threads() > 1 ? absl::StrCat(" --threads ", threads()) : "");
  if (spec_.options().has_capacity()) flags += " --threads all";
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
  if (work_ == nullptr || chosen->machine().cpu() != saved_.measured_on() ||
      CoresOnOffer(*chosen, turn) != saved_.cores())
    HONE_RETURN_IF_ERROR(Bind(*chosen, turn));
  SpendTime(turn);
  HONE_ASSIGN_OR_RETURN(const v1::Job::Lane::Ending ending, work_->Advance(turn, queue_, saved_, trials));
  saved_.set_ending(ending);
  if (ended()) Release(turn.dispatcher);
  return absl::OkStatus();
}

bool JobLane::Take(const Answer& answer, Turn& turn) {
  if (answer.queue != queue_) return false;
  work_->Take(answer, turn.writes);
  return true;
}

v1::Job::Lane JobLane::Snapshot() {
  v1::Job::Lane lane = saved_;
  if (work_ != nullptr) work_->AddTo(lane);
  return lane;
}

}  // namespace hone
