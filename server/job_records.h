// Jobs as the log stores them. Clients are shown only what is read from there, so a crash takes back nothing that they
// saw.
#pragma once

#include "hone/v1/job_spec.pb.h"
#include "tuner/log/log.h"

namespace hone {

inline bool HasEnded(const v1::Job& job) { return job.state() != v1::Job::WAITING && job.state() != v1::Job::RUNNING; }

JobRow ToRow(const v1::Job& job);
// A failed job, which says that its row cannot be read.
v1::Job DamagedJob(int64_t id);
v1::Job FromRow(const JobRow& row);

// Checks the options, and fills in their defaults.
absl::StatusOr<v1::JobOptions> CompleteOptions(v1::JobOptions options);

// Stores a new job, and gives it with its id.
absl::StatusOr<v1::Job> StoreNewJob(const v1::JobSpec& spec, Log& log);

}  // namespace hone
