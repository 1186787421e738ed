// A worker's side of the trial of a whole model; tuner/models/model_timing.h is the side that asks.
#pragma once

#include <functional>

#include "hone/v1/trial.pb.h"
#include "src/kernels/target/target.h"

namespace hone {

// The request may come from anywhere. `is_quiet` looks at the machine. REQUIRES: this machine runs the target.
v1::ModelResult RunModelTrial(const v1::ModelTrial& trial, const Target& target, int threads,
                              const std::function<bool()>& is_quiet);

}  // namespace hone
