// A job's work for one CPU and thread count, tied to a queue of the workers that can measure for it.
#pragma once

#include "server/lane_work.h"

namespace hone {

class JobLane {
 public:
  // `spec` must outlive the lane. `saved` has at least the CPU and the threads.
  JobLane(int64_t job, const v1::JobSpec& spec, v1::Job::Lane saved)
      : job_(job), spec_(spec), saved_(std::move(saved)) {}

  // Finds workers, spends budget, and fills the queue. `trials` limits the candidates over the lane's whole life.
  absl::Status Advance(Turn& turn, std::optional<int64_t> trials);
  // Gives whether the answer was this lane's.
  bool Take(const Answer& answer, Turn& turn);
  // Withdraws its requests, and keeps its figures.
  void Release(Dispatcher& dispatcher);

  v1::Job::Lane Snapshot();
  const std::string& cpu() const { return saved_.cpu(); }
  int threads() const { return saved_.threads(); }
  bool ended() const { return saved_.ending() != v1::Job::Lane::NOT_ENDED; }
  // Finished or out.
  int64_t candidates() const { return saved_.trials() + (work_ == nullptr ? 0 : work_->candidates()); }
  // For long enough that they are not just reconnecting.
  bool HasLostItsWorkers(const Turn& turn) const { return unattended_ > 2 * turn.dispatcher.lease(); }
  bool is_active() const { return saved_.workers() > 0 || (ended() && saved_.ending() != v1::Job::Lane::LEFT_OUT); }
  void LeaveOut(Dispatcher& dispatcher);
  // REQUIRES: ended(). An error if a task's default schedule failed.
  absl::Status CheckDefaults() const;

 private:
  absl::StatusOr<const v1::Worker*> ChooseWorker(const Turn& turn) const;
  void SpendTime(const Turn& turn);
  absl::Status Bind(const v1::Worker& worker, Turn& turn);
  // For a job for capacity, the most cores that a worker of this one's kind holds. For others, 0.
  int32_t CoresOnOffer(const v1::Worker& worker, const Turn& turn) const;
  WorkerNeed need() const { return {cpu(), std::max(threads(), saved_.cores()), saved_.measured_on()}; }
  std::string DescribeWait(const std::vector<ConnectedWorker>& workers) const;

  int64_t job_;
  const v1::JobSpec& spec_;
  v1::Job::Lane saved_;  // Its counts leave out those of the present work.
  std::unique_ptr<LaneWork> work_;
  int64_t queue_ = 0;
  absl::Duration unattended_;
  // Time counts once a worker has shown that it lived through it.
  absl::Duration unconfirmed_;
  absl::Time last_heard_;
};

}  // namespace hone
