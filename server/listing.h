// Jobs and workers as clients see them.
#pragma once

#include "server/farm.h"

namespace hone {

// That the log cannot be written is the one thing that it cannot say itself, so `writing` is put in.
v1::Job PresentJob(const JobRow& row, const absl::Status& writing);

// Those that have not ended and the last `ended` of the others, without their tasks.
absl::StatusOr<v1::ListResponse> ListJobs(const std::filesystem::path& log, int ended,
                                          const absl::Status& writing = absl::OkStatus());
// With the workers.
absl::StatusOr<v1::ListResponse> ListFarm(Farm& farm, int ended);

}  // namespace hone
