// The trial of a whole model, on both of its sides. It is the same for a farm's worker and for a local job.
#pragma once

#include "worker/model_trial/between_search.h"

namespace hone {

inline constexpr int kMostTimedLayers = 2000;

inline constexpr absl::Duration kLongestSearch = absl::Minutes(5);

// What a job's budget for one CPU and thread count gives to the search between layers. Threads make more of it.
inline double ShareOfSearch(int64_t threads) { return threads > 1 ? 0.2 : 0.1; }

// The side that asks, for one model on one CPU and thread count.
class ModelTiming {
 public:
  struct Options {
    bool brief = false;     // It changes no record.
    absl::Duration search;  // For the search between layers, if there is to be one.
    std::set<Slot> fixed;   // Their records stay as they are.
  };
  // `keys` are the model's tasks, and `node_names` go with the structure's origins.
  ModelTiming(ModelSlot slot, std::set<std::string> keys, const ScheduleBook& book, std::vector<std::string> node_names,
              Options options);

  const ModelSlot& slot() const { return slot_; }
  // Whether a stored time is of these schedules, and was taken with as much care.
  bool IsAnsweredBy(const ModelTime& stored) const;

  using TrialsOf = std::function<absl::StatusOr<std::vector<TrialRecord>>(const Slot&)>;
  // Fails if the time would be that of a program which no build emits.
  absl::StatusOr<v1::TrialRequest> MakeRequest(const v1::ModelStructure& structure, const TrialsOf& trials_of) const;

  struct Outcome {
    ModelTime time;
    Verdicts verdicts;
  };
  // The result may come from anywhere.
  absl::StatusOr<Outcome> Finish(const v1::ModelResult& result) const;

 private:
  bool MayChange(const BestRecord& record) const;
  absl::StatusOr<BestRecord> ChangeableRecord(int32_t choice) const;
  absl::StatusOr<Revision> RevisionOf(const v1::ModelResult::Revision& revision, const ScheduleBook& book) const;
  absl::StatusOr<Demotion> DemotionOf(const v1::ModelResult::Loser& loser) const;
  absl::StatusOr<LayerShare> ShareOf(const v1::ModelResult::Layer& layer) const;

  ModelSlot slot_;
  std::set<std::string> keys_;
  std::vector<BestRecord> records_;  // In the order of the request's choices.
  ScheduleBook book_;
  std::vector<std::string> node_names_;
  Options options_;
};

// The side that measures. The request may come from anywhere. REQUIRES: this machine runs the target.
v1::ModelResult RunModelTrial(const v1::ModelTrial& trial, const Target& target, int threads,
                              const ScheduleCheck& check);

}  // namespace hone
