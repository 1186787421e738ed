// A worker's side of the trial of a whole model; tuner/models/model_timing.h is the side that asks.
#pragma once

#include "hone/v1/trial.pb.h"
#include "src/kernels/target/target.h"

namespace hone {

// The request may come from anywhere. REQUIRES: this machine runs the target.
v1::ModelResult RunModelTrial(const v1::ModelTrial& trial, const Target& target, int threads);

}  // namespace hone
