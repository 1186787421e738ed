// A job's work for one CPU and thread count: a campaign, tied to a queue of the workers that can measure for it.
#pragma once

#include "hone/v1/job_spec.pb.h"
#include "server/dispatcher.h"
#include "server/lane_models.h"
#include "server/log_writer.h"
#include "tuner/campaign.h"

namespace hone {

// What jobs see of the farm in one turn of the planner.
struct Turn {
  Dispatcher& dispatcher;
  Log& log;  // To read.
  std::function<Workbench&(const v1::Machine&)> bench_for;
  std::vector<ConnectedWorker> workers;
  absl::Duration since_last;
  LogWrites writes;
};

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
  int64_t candidates() const { return saved_.trials() + (campaign_ == nullptr ? 0 : campaign_->candidates()); }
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
  absl::Status Search(Turn& turn, std::optional<int64_t> trials);
  absl::Status TimeModels(Turn& turn);
  std::string DescribeWait(const std::vector<ConnectedWorker>& workers) const;

  int64_t job_;
  const v1::JobSpec& spec_;
  v1::Job::Lane saved_;  // Its counts leave out those of the present campaign.
  std::unique_ptr<Campaign> campaign_;
  std::unique_ptr<LaneModels> models_;  // Once the campaign is done.
  int64_t queue_ = 0;
  absl::Duration unattended_;
  // Time counts once a worker has shown that it lived through it.
  absl::Duration unconfirmed_;
  absl::Time last_heard_;
};

}  // namespace hone
