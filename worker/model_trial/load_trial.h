// A worker's side of a trial under load; tuner/capacity/load_timing.h is the side that asks.
#pragma once

#include <memory>

#include "hone/v1/trial.pb.h"
#include "src/base/status.h"
#include "src/kernels/target/target.h"

namespace hone {

class LoadedModel;

// It keeps the last model that it has built, since a search often changes only the instances or the batch.
class LoadTrials {
 public:
  // The request may come from anywhere. REQUIRES: this machine runs the target.
  v1::ModelResult Run(const v1::ModelTrial& trial, const Target& target, int threads);

 private:
  absl::StatusOr<v1::LoadTime> Time(const v1::ModelTrial& trial, const Target& target, int threads);
  absl::Status BuildUnlessKept(v1::ModelTrial trial, const Target& target, int threads);

  std::string digest_;  // Of what the model was built from.
  std::shared_ptr<LoadedModel> model_;
};

}  // namespace hone
