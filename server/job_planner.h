// The thread that runs the search for all jobs: it digests answers, keeps the dispatcher's queues full, and passes
// findings to the log writer. Models are trained on yet another thread. Its public calls are thread-safe.
#pragma once

#include <atomic>
#include <future>

#include "server/job.h"

namespace hone {

class JobPlanner {
 public:
  // Since the server started, for one CPU.
  struct Counters {
    int64_t results = 0;
    double worker_seconds = 0;
  };

  // `log` is only read. The others must outlive the planner.
  JobPlanner(Log log, Dispatcher& dispatcher, LogWriter& writer, std::function<void(const std::string&)> notice);
  JobPlanner(const JobPlanner&) = delete;
  JobPlanner& operator=(const JobPlanner&) = delete;
  ~JobPlanner() { Stop(); }

  // Takes up the log's jobs that have not ended.
  absl::Status Start();
  void Add(v1::JobSpec spec, v1::Job job);
  void Cancel(int64_t job);
  // Hands out no more work. Results still count.
  void Drain() { draining_ = true; }
  // After a last turn.
  void Stop();

  std::map<std::string, Counters> counters();

 private:
  struct Bench {
    std::unique_ptr<Workbench> workbench;
    absl::Time trained;
  };

  void TakeTurn(absl::Duration since_last, std::vector<Answer> answers);
  void Digest(const Answer& answer, Turn& turn);
  void Train();

  Log log_;
  Dispatcher& dispatcher_;
  LogWriter& writer_;
  std::function<void(const std::string&)> notice_;

  // The thread's own.
  std::map<std::string, Bench> benches_;  // By the CPU that measures.
  std::list<Job> jobs_;
  std::future<absl::StatusOr<CostModel::Trees>> training_;
  Bench* in_training_ = nullptr;
  absl::Time training_started_;
  absl::Time next_training_;

  absl::Mutex mutex_;
  std::list<Job> added_ ABSL_GUARDED_BY(mutex_);
  std::set<int64_t> cancelled_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Counters> counters_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> draining_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace hone
