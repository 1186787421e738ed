#include "server/dispatcher.h"

#include <algorithm>

#include "server/worker_messages.h"
#include "src/base/text.h"
#include "src/kernels/task/blame.h"

namespace hone {
namespace {

// A batch is this much work: enough to hide a call, and little to lose or to wait for at a job's end.
constexpr double kBatchSeconds = 0.25;
constexpr double kLargestBatch = 8;
constexpr size_t kMaxWorkers = 4096;
constexpr int kFailuresToSetAside = 12;
constexpr absl::Duration kSetAsideFor = absl::Minutes(10);
// A failure that no sound worker has seen, or the loss of a worker, is laid at the request's door after this many.
constexpr size_t kWitnesses = 3;

std::string KindOf(const v1::Worker& worker) {
  std::string kind = absl::StrCat(worker.machine().cpu(), " ", worker.threads());
  for (const v1::Worker::Target& target : worker.targets()) absl::StrAppend(&kind, " ", target.cpu());
  return kind;
}

}  // namespace

bool WorkerNeed::MetBy(const v1::Worker& worker) const {
  return threads <= worker.threads() && (measured_on.empty() || measured_on == worker.machine().cpu()) &&
         std::ranges::count(worker.targets(), cpu, &v1::Worker::Target::cpu) > 0;
}

size_t Dispatcher::Session::batch() const {
  return static_cast<size_t>(std::clamp(kBatchSeconds / seconds_per_result, 1.0, kLargestBatch));
}

absl::StatusOr<std::shared_ptr<Dispatcher::Session>> Dispatcher::Greet(const v1::Worker& worker) {
  if (const auto known = sessions_.find(worker.id()); known != sessions_.end()) return known->second;
  absl::StatusOr<v1::Worker> checked = CheckedWorker(worker);
  if (checked.ok() && sessions_.size() == kMaxWorkers)
    checked = absl::ResourceExhaustedError(absl::StrCat("the server has its limit of ", kMaxWorkers, " workers"));
  if (!checked.ok()) {
    options_.notice(
        absl::StrCat("turned worker ", Printable(worker.name().substr(0, 100)), " away: ", checked.status().message()));
    return checked.status();
  }
  options_.notice(absl::StrCat("worker ", checked->name(), " joined, on ", checked->machine().cpu()));
  return sessions_[worker.id()] =
             std::make_shared<Session>(Session{.worker = std::make_shared<const v1::Worker>(*checked),
                                               .kind = KindOf(*checked),
                                               .joined = options_.now()});
}

void Dispatcher::CountFailure(Session& session, const std::string& reason) const {
  if (++session.failures_in_a_row < kFailuresToSetAside || !session.set_aside.empty()) return;
  session.set_aside = absl::StrCat("its last ", session.failures_in_a_row, " trials failed, the last with ", reason);
  session.set_aside_until = options_.now() + kSetAsideFor;
  options_.notice(absl::StrCat("worker ", session.worker->name(), " is set aside: ", session.set_aside));
}

void Dispatcher::Requeue(Item item) {
  ++counters_.reassigned;
  std::deque<Item>& ready = queues_.at(item.queue).ready;
  // One that failed goes last, so that its worker is judged on other requests too.
  ready.insert(item.failures > 0 ? ready.end() : ready.begin(), std::move(item));
  work_arrived_.SignalAll();
}

// A failure is the request's own only when it has happened twice, and a sound worker has seen it.
bool Dispatcher::Accept(Session& session, const v1::AssignmentResult& sent) {
  auto lease = session.leases.extract(sent.id());
  if (lease.empty()) return false;
  Item& item = lease.mapped();
  const double seconds = sent.seconds() > 0 ? std::min(sent.seconds(), 3600.0) : 1e-3;
  session.seconds_per_result += (seconds - session.seconds_per_result) / (session.results++ == 0 ? 1 : 8);
  double& usual = queues_.at(item.queue).seconds_per_result;
  usual += (seconds - usual) / 8;

  const absl::StatusOr<v1::TrialResult> result = CheckedResult(sent, item.request);
  const std::optional<std::string> failure =
      result.ok() ? DescribeFailure(*result, item.request) : std::string(result.status().message());
  if (failure) {
    const bool sound = result.ok() && session.has_succeeded && session.probe.median_us() > 0;
    if (!sound) CountFailure(session, *failure);
    item.failed_on.insert(session.worker->id());
    // A model may be too large for every worker, and its failure blames no schedule.
    const bool blames_nothing = !result.ok() && sent.machine_failed() && !item.request.has_model();
    if (++item.failures < 2 || blames_nothing || (!sound && item.failed_on.size() < kWitnesses)) {
      Requeue(std::move(item));
      return false;
    }
  } else {
    session.has_succeeded = true;
    session.failures_in_a_row = 0;
  }
  answers_.push_back({item.queue, item.ticket, sent.id(),
                      result.ok() ? *result : Blame(item.request, 0, v1::Measurement::CRASH, *failure),
                      absl::Seconds(seconds), session.worker});
  answers_arrived_.Signal();
  return true;
}

void Dispatcher::Settle(Session& session, const v1::WorkRequest& request, v1::WorkResponse& response) {
  std::set<int64_t> sent;
  for (const v1::AssignmentResult& result : request.results()) {
    sent.insert(result.id());
    if (session.accepted.contains(result.id())) continue;
    if (Accept(session, result)) {
      session.accepted[result.id()] = false;
    } else {
      response.add_dropped(result.id());
    }
  }
  std::erase_if(session.accepted, [&](const auto& entry) { return entry.second && !sent.contains(entry.first); });

  // The first that a worker holds is the one that it is running.
  std::set<int64_t> kept;
  for (const int64_t id : request.holding()) {
    if (session.leases.contains(id) && (kept.empty() || !paused_)) {
      kept.insert(id);
    } else {
      response.add_dropped(id);
    }
  }
  for (auto lease = session.leases.begin(); lease != session.leases.end();) {
    if (kept.contains(lease->first)) {
      ++lease;
    } else {
      Requeue(std::move(session.leases.extract(lease++).mapped()));
    }
  }
}

// Whether a second opinion is to be had.
bool Dispatcher::ShouldLeave(const Item& item, const Session& session, const WorkerNeed& need) const {
  return item.failed_on.contains(session.worker->id()) && std::ranges::any_of(sessions_, [&](const auto& other) {
           return !item.failed_on.contains(other.first) && other.second->set_aside.empty() &&
                  need.MetBy(*other.second->worker);
         });
}

std::optional<Dispatcher::Item> Dispatcher::TakeNext(const Session& session) {
  Shares& shares = shares_[session.kind];
  const auto start_of = [&](const Queue* queue) { return std::max(shares.used[queue->job], shares.clock); };
  std::vector<Queue*> candidates;
  for (auto& [id, queue] : queues_) {
    if (!queue.ready.empty() && queue.need.MetBy(*session.worker)) candidates.push_back(&queue);
  }
  std::ranges::shuffle(candidates, random_);  // Among one job's queues.
  std::ranges::stable_sort(candidates, {}, start_of);
  for (Queue* queue : candidates) {
    const auto found =
        std::ranges::find_if(queue->ready, [&](const Item& item) { return !ShouldLeave(item, session, queue->need); });
    if (found == queue->ready.end()) continue;
    Item item = std::move(*found);
    queue->ready.erase(found);
    shares.clock = start_of(queue);
    shares.used[queue->job] = shares.clock + queue->seconds_per_result;
    return item;
  }
  return std::nullopt;
}

void Dispatcher::Lease(Session& session, v1::WorkResponse& response) {
  while (!paused_ && session.set_aside.empty() && session.leases.size() < session.batch()) {
    std::optional<Item> item = TakeNext(session);
    if (!item) return;
    v1::Assignment& assignment = *response.add_assignments();
    assignment.set_id(static_cast<int64_t>(random_() >> 9 << 8));  // Leaves room for the uids of its trials.
    *assignment.mutable_request() = item->request;
    // One that may have killed a worker ends its batch, so that those beside it do not share the blame each time.
    if (session.leases.emplace(assignment.id(), *std::move(item)).first->second.workers_lost > 0) return;
  }
}

void Dispatcher::End(Session& session, const std::string& how) {
  options_.notice(absl::StrCat(
      "worker ", session.worker->name(), " ", how,
      session.leases.empty() ? "" : "; its " + Count(std::ssize(session.leases), "trial") + " will go to others"));
  for (auto& [id, item] : std::exchange(session.leases, {})) Requeue(std::move(item));
  sessions_.erase(session.worker->id());
}

void Dispatcher::Expire(Session& session) {
  ++counters_.workers_lost;
  for (auto lease = session.leases.begin(); lease != session.leases.end();) {
    Item& item = lease->second;
    const bool deadly = std::cmp_equal(++item.workers_lost, kWitnesses);
    if (deadly) {
      // Not a crash, since the network may be at fault, and a crash would cost a best schedule its place.
      answers_.push_back({item.queue, item.ticket, lease->first,
                          Blame(item.request, 0, v1::Measurement::TIMEOUT,
                                absl::StrCat(kWitnesses, " workers in a row went silent while they held it")),
                          options_.lease, session.worker});
    }
    lease = deadly ? session.leases.erase(lease) : std::next(lease);
  }
  End(session, "has been silent for " + absl::FormatDuration(options_.lease));
}

absl::StatusOr<v1::WorkResponse> Dispatcher::Exchange(const v1::WorkRequest& request, absl::Duration patience,
                                                      const std::function<bool()>& gone) {
  const absl::Time deadline = absl::Now() + std::min(patience, options_.lease / 4);
  const absl::MutexLock lock(&mutex_);
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Greet(request.worker()));
  session->heard = options_.now();
  session->probe = request.probe();
  if (!session->set_aside.empty() && session->heard > session->set_aside_until) {
    session->set_aside.clear();
    session->failures_in_a_row = 0;
  }
  v1::WorkResponse response;
  Settle(*session, request, response);
  if (request.leaving()) End(*session, "left");

  // While this call waits, the worker may leave and come back as another session.
  const auto is_current = [&, id = request.worker().id()] {
    mutex_.AssertHeld();
    return sessions_.contains(id) && sessions_.at(id) == session;
  };
  while (request.wants_work() && is_current() && !(gone && gone())) {
    Lease(*session, response);
    if (!response.assignments().empty() || work_arrived_.WaitWithDeadline(&mutex_, deadline)) break;
  }
  for (const auto& [id, stored] : session->accepted) {
    if (stored) response.add_stored(id);
  }
  response.set_lease_seconds(absl::ToDoubleSeconds(options_.lease));
  response.set_set_aside(session->set_aside);
  response.set_idle(!session->set_aside.empty() || std::ranges::none_of(queues_, [&](const auto& queue) {
    return queue.second.need.MetBy(*session->worker);
  }));
  return response;
}

int64_t Dispatcher::OpenQueue(int64_t job, WorkerNeed need) {
  const absl::MutexLock lock(&mutex_);
  queues_[++last_queue_] = {job, std::move(need)};
  return last_queue_;
}

void Dispatcher::CloseQueue(int64_t queue) {
  const absl::MutexLock lock(&mutex_);
  const int64_t job = queues_.extract(queue).mapped().job;
  for (auto& [id, session] : sessions_)
    std::erase_if(session->leases, [&](const auto& lease) { return lease.second.queue == queue; });
  if (std::ranges::any_of(queues_, [&](const auto& other) { return other.second.job == job; })) return;
  for (auto& [kind, shares] : shares_) shares.used.erase(job);
}

size_t Dispatcher::Shortfall(int64_t queue) {
  const absl::MutexLock lock(&mutex_);
  const Queue& own = queues_.at(queue);
  size_t wanted = 1;
  for (const auto& [id, session] : sessions_) wanted += own.need.MetBy(*session->worker) ? session->batch() : 0;
  return wanted - std::min(wanted, own.ready.size());
}

void Dispatcher::Push(int64_t queue, std::vector<std::pair<int64_t, v1::TrialRequest>> tickets) {
  const absl::MutexLock lock(&mutex_);
  for (auto& [ticket, request] : tickets) queues_.at(queue).ready.push_back({queue, ticket, std::move(request)});
  if (!tickets.empty()) work_arrived_.SignalAll();
}

std::vector<Answer> Dispatcher::Collect(absl::Duration patience) {
  const absl::MutexLock lock(&mutex_);
  if (answers_.empty()) answers_arrived_.WaitWithTimeout(&mutex_, patience);
  const absl::Time silent_since = options_.now() - options_.lease;
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const std::shared_ptr<Session> session = next++->second;
    if (session->heard < silent_since) Expire(*session);
  }
  return std::exchange(answers_, {});
}

void Dispatcher::Acknowledge(const v1::Worker& worker, int64_t assignment) {
  const absl::MutexLock lock(&mutex_);
  if (const auto session = sessions_.find(worker.id()); session != sessions_.end())
    session->second->accepted[assignment] = true;
}

void Dispatcher::Forget(const v1::Worker& worker, int64_t assignment) {
  const absl::MutexLock lock(&mutex_);
  if (const auto session = sessions_.find(worker.id()); session != sessions_.end())
    session->second->accepted.erase(assignment);
}

void Dispatcher::SetPaused(bool paused) {
  const absl::MutexLock lock(&mutex_);
  if (std::exchange(paused_, paused) && !paused) work_arrived_.SignalAll();
}

std::vector<ConnectedWorker> Dispatcher::Workers() {
  const absl::MutexLock lock(&mutex_);
  std::vector<ConnectedWorker> workers;
  workers.reserve(sessions_.size());
  for (const auto& [id, session] : sessions_)
    workers.push_back({session->worker, session->set_aside, session->joined, session->heard});
  return workers;
}

std::vector<v1::WorkerStatus> Dispatcher::Statuses() {
  const absl::MutexLock lock(&mutex_);
  std::vector<v1::WorkerStatus> statuses;
  for (const auto& [id, session] : sessions_) {
    v1::WorkerStatus& status = statuses.emplace_back();
    *status.mutable_worker() = *session->worker;
    *status.mutable_probe() = session->probe;
    status.set_results(session->results);
    status.set_results_per_second(session->leases.empty() || session->results == 0 ? 0
                                                                                   : 1 / session->seconds_per_result);
    status.set_leases(static_cast<int32_t>(session->leases.size()));
    status.set_set_aside(session->set_aside);
  }
  std::ranges::sort(statuses, {}, [](const v1::WorkerStatus& status) { return status.worker().name(); });
  return statuses;
}

Dispatcher::Counters Dispatcher::counters() {
  const absl::MutexLock lock(&mutex_);
  Counters counters = counters_;
  for (const auto& [id, queue] : queues_) counters.ready += std::ssize(queue.ready);
  for (const auto& [id, session] : sessions_) counters.leased += std::ssize(session->leases);
  return counters;
}

}  // namespace hone
