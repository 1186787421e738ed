// A lane that times its job's one model under load, one setting at a time.
#pragma once

#include "server/lane_work.h"

namespace hone {

// It goes on from the lane's times. `spec` must outlive the result.
absl::StatusOr<std::unique_ptr<LaneWork>> StartLoadSearch(const v1::JobSpec& spec, const v1::Job::Lane& lane,
                                                          Turn& turn);

}  // namespace hone
