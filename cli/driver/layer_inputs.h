// Runs a job's models on the user's samples, to see how many outliers each layer's input has.
#pragma once

#include "cli/driver/tuning_job.h"

namespace hone::driver {

// `arguments` are as for ListSamples. A model that cannot run on them gets a notice, and is left out.
absl::StatusOr<OutliersOfTasks> MeasureOutliers(const ModelFiles& models, const std::vector<std::string>& arguments,
                                                const Callbacks& callbacks);

}  // namespace hone::driver
