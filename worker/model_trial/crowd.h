// Times a model while several instances of it run at once, each on a thread of its own and without a pause.
#pragma once

#include "absl/time/time.h"
#include "hone/v1/capacity.pb.h"
#include "src/compiler/library/loaded_model.h"

namespace hone {

// Timing ends once it has both the least time and the runs, or at the most time. Each instance makes a few runs anyway.
struct CrowdLimits {
  absl::Duration least;
  absl::Duration most;
  int64_t runs = 0;
  double hopeless_us = 0;  // Unless it is 0, timing also ends if runs take longer than this on average.
};

// `model` is the first instance, and its sizes are those of all. The result has no setting.
absl::StatusOr<v1::LoadTime> TimeCrowd(LoadedModel& model, const v1::LoadSetting& setting, const CrowdLimits& limits);

}  // namespace hone
