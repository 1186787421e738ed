// A job that has not ended: its lanes, and how they share its trials.
#pragma once

#include <list>

#include "server/job_lane.h"

namespace hone {

class Job {
 public:
  Job(v1::JobSpec spec, v1::Job saved);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  bool Take(const Answer& answer, Turn& turn);
  void Advance(Turn& turn);
  void Cancel(Turn& turn) { End(v1::Job::CANCELLED, "", turn); }
  // Adds the job to the turn's writes if it has changed.
  void Save(Turn& turn);

  int64_t id() const { return state_.id(); }
  bool ended() const;

 private:
  void AddLanes(const std::string& cpu);
  void FollowTheWorkers(Turn& turn);
  std::optional<int64_t> TrialsFor(const JobLane& lane) const;
  void End(v1::Job::State state, const std::string& message, Turn& turn);
  v1::Job Snapshot();

  const v1::JobSpec spec_;
  v1::Job state_;  // Without lanes.
  std::list<JobLane> lanes_;
  std::string last_saved_;
  bool took_answers_ = false;
  absl::Duration since_saved_ = absl::InfiniteDuration();
};

}  // namespace hone
