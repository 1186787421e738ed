// Hands a tuning job to a farm.
#pragma once

#include "cli/driver/capacity.h"
#include "cli/driver/tuning_job.h"
#include "src/farm_client/connection.h"

namespace hone::driver {

// Uploads the models with their external data, and returns once the server has taken the job. The job goes on whether
// or not anyone follows it.
absl::StatusOr<v1::Job> SubmitJob(FarmConnection& connection, const TuningJob& job);
// The same for one model that is in memory, in place of the job's paths.
absl::StatusOr<v1::Job> SubmitJob(FarmConnection& connection, const TuningJob& job, const std::string& name,
                                  const std::string& model);

absl::StatusOr<v1::Job> SubmitJob(FarmConnection& connection, const CapacityJob& job);

}  // namespace hone::driver
