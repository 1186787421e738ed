// A lane that tunes: a campaign, and then the timing of the built models.
#pragma once

#include "server/lane_work.h"

namespace hone {

// `spec` must outlive the result. `worker` is of the kind that will measure for the lane.
absl::StatusOr<std::unique_ptr<LaneWork>> StartTuning(const v1::JobSpec& spec, const v1::Job::Lane& lane,
                                                      const v1::Worker& worker, Turn& turn);

}  // namespace hone
