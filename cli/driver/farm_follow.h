// Follows a farm's job to its end.
#pragma once

#include "cli/driver/tuning_job.h"
#include "src/farm_client/connection.h"

namespace hone::driver {

// Passes on the job's progress and notices, through restarts of the server. Returns Cancelled if the caller cancels
// while the job runs, which does not stop the job.
absl::StatusOr<TuningOutcome> FollowJob(FarmConnection& connection, int64_t id, const Callbacks& callbacks);

// Its steps, which also serve a job for capacity.
absl::StatusOr<v1::Job> WatchToTheEnd(FarmConnection& connection, int64_t id, const Callbacks& callbacks);
absl::Status CheckJobIsDone(const v1::Job& job);
absl::StatusOr<TuningOutcome> OutcomeOf(const v1::Job& job, const Callbacks& callbacks);

}  // namespace hone::driver
