// Hands requests to workers under leases, and takes their results. All of it is in memory: a worker's call waits for
// neither the search nor the disk. Thread-safe.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "hone/v1/farm.pb.h"
#include "src/base/status.h"

namespace hone {

// Which workers can run a queue's requests.
struct WorkerNeed {
  std::string cpu;
  int threads = 1;
  std::string measured_on;  // Empty for any.

  bool MetBy(const v1::Worker& worker) const;
};

struct ConnectedWorker {
  std::shared_ptr<const v1::Worker> description;
  std::string set_aside;
  absl::Time joined;
  absl::Time heard;
};

// A request's one result.
struct Answer {
  int64_t queue = 0;
  int64_t ticket = 0;
  int64_t assignment = 0;
  v1::TrialResult result;
  absl::Duration took;
  std::shared_ptr<const v1::Worker> worker;
};

class Dispatcher {
 public:
  struct Options {
    absl::Duration lease = absl::Seconds(15);
    std::function<void(const std::string&)> notice = [](const std::string&) {};
    std::function<absl::Time()> now = absl::Now;
  };
  struct Counters {
    int64_t ready = 0;
    int64_t leased = 0;
    int64_t workers_lost = 0;
    int64_t reassigned = 0;
  };

  explicit Dispatcher(Options options) : options_(std::move(options)), random_(std::random_device()()) {}

  // A worker's call. Waits up to `patience` for work, and leases none once `gone` says that the caller has hung up.
  absl::StatusOr<v1::WorkResponse> Exchange(const v1::WorkRequest& request, absl::Duration patience,
                                            const std::function<bool()>& gone = nullptr);

  // Jobs share workers evenly, however many queues each has.
  int64_t OpenQueue(int64_t job, WorkerNeed need);
  // Withdraws its requests, leased ones too.
  void CloseQueue(int64_t queue);
  // How many more requests would keep the queue's workers busy.
  size_t Shortfall(int64_t queue);
  void Push(int64_t queue, std::vector<std::pair<int64_t, v1::TrialRequest>> tickets);

  // Waits up to `patience` for answers, and ends the leases of workers that have gone silent.
  std::vector<Answer> Collect(absl::Duration patience);
  // Until this, a worker keeps its result.
  void Acknowledge(const v1::Worker& worker, int64_t assignment);
  // For an answer whose queue closed meanwhile.
  void Forget(const v1::Worker& worker, int64_t assignment);

  // While paused, nothing is leased, and workers are asked to hand back what they have not begun.
  void SetPaused(bool paused);

  std::vector<ConnectedWorker> Workers();
  std::vector<v1::WorkerStatus> Statuses();
  Counters counters();
  absl::Duration lease() const { return options_.lease; }

 private:
  struct Item {
    int64_t queue = 0;
    int64_t ticket = 0;
    v1::TrialRequest request;
    int failures = 0;
    std::set<uint64_t> failed_on;
    int workers_lost = 0;
  };
  struct Queue {
    int64_t job = 0;
    WorkerNeed need;
    std::deque<Item> ready;
    double seconds_per_result = 0.05;
  };
  struct Session {
    std::shared_ptr<const v1::Worker> worker;
    std::string kind;  // Workers of one kind can run the same requests.
    v1::Probe probe;

    absl::Time joined;
    absl::Time heard;
    std::map<int64_t, Item> leases;
    std::map<int64_t, bool> accepted;  // Whether each is stored.
    int64_t results = 0;
    double seconds_per_result = 1;
    bool has_succeeded = false;
    int failures_in_a_row = 0;
    std::string set_aside;
    absl::Time set_aside_until;

    size_t batch() const;
  };
  // Start-time fair queueing: the job that has had least of these workers' time goes next.
  struct Shares {
    double clock = 0;
    std::map<int64_t, double> used;  // By job.
  };

  absl::StatusOr<std::shared_ptr<Session>> Greet(const v1::Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives whether the result will be stored.
  bool Accept(Session& session, const v1::AssignmentResult& sent) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountFailure(Session& session, const std::string& reason) const;
  void Requeue(Item item) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Settle(Session& session, const v1::WorkRequest& request, v1::WorkResponse& response)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool ShouldLeave(const Item& item, const Session& session, const WorkerNeed& need) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<Item> TakeNext(const Session& session) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Lease(Session& session, v1::WorkResponse& response) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Expire(Session& session) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(Session& session, const std::string& how) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  absl::Mutex mutex_;
  absl::CondVar work_arrived_;
  absl::CondVar answers_arrived_;
  std::map<uint64_t, std::shared_ptr<Session>> sessions_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, Queue> queues_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Shares> shares_ ABSL_GUARDED_BY(mutex_);
  std::vector<Answer> answers_ ABSL_GUARDED_BY(mutex_);
  std::mt19937_64 random_ ABSL_GUARDED_BY(mutex_);
  int64_t last_queue_ ABSL_GUARDED_BY(mutex_) = 0;
  bool paused_ ABSL_GUARDED_BY(mutex_) = false;
  Counters counters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hone
