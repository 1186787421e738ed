// A model and its schedules, from a request that may come from anywhere.
#pragma once

#include "hone/v1/trial.pb.h"
#include "src/kernels/target/target.h"
#include "src/model/graph/sized_model.h"
#include "src/records/records.h"

namespace hone {

// It stands for the name of this machine's CPU in the records, where only the difference from other CPUs matters.
inline constexpr const char* kMeasuredHere = "here";

struct MadeUpModel {
  SizedModel model;
  std::vector<BestRecord> records;  // In the order of the request's choices.
  int64_t weight_room = 0;
};

absl::StatusOr<MadeUpModel> ReadModelTrial(const v1::ModelTrial& trial, const Target& target, int threads);

}  // namespace hone
