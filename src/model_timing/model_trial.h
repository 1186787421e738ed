// The trial of a whole model, on both of its sides. It is the same for a farm's worker and for a local job.
#pragma once

#include "src/compiler/lookup.h"

namespace hone {

inline constexpr int kMostTimedLayers = 2000;

// The side that asks, for one model on one CPU and thread count.
class ModelTiming {
 public:
  // `keys` are the model's tasks, and `node_names` go with the structure's origins. A `brief` trial demotes nothing.
  ModelTiming(ModelSlot slot, std::set<std::string> keys, const ScheduleBook& book, std::vector<std::string> node_names,
              bool brief);

  const ModelSlot& slot() const { return slot_; }
  // Whether a stored time is of these schedules, and was taken with as much care.
  bool IsAnsweredBy(const ModelTime& stored) const;

  // Fails if the time would be that of a program which no build emits.
  absl::StatusOr<v1::TrialRequest> MakeRequest(const v1::ModelStructure& structure) const;

  struct Outcome {
    ModelTime time;
    std::vector<Demotion> demotions;
  };
  // The result may come from anywhere.
  absl::StatusOr<Outcome> Finish(const v1::ModelResult& result) const;

 private:
  absl::StatusOr<Demotion> DemotionOf(const v1::ModelResult::Loser& loser) const;
  absl::StatusOr<LayerShare> ShareOf(const v1::ModelResult::Layer& layer) const;

  ModelSlot slot_;
  std::set<std::string> keys_;
  std::vector<BestRecord> records_;  // In the order of the request's choices.
  ScheduleBook book_;
  std::vector<std::string> node_names_;
  bool brief_;
};

// The side that measures. The request may come from anywhere. REQUIRES: this machine runs the target.
v1::ModelResult RunModelTrial(const v1::ModelTrial& trial, const Target& target, int threads);

}  // namespace hone
