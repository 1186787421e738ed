// The side that asks for the trial of a whole model: from a log's records to a request, and from its result to records.
// It is the same for a farm and for a local job.
#pragma once

#include "hone/v1/structure.pb.h"
#include "src/model/import/import.h"
#include "src/records/book/lookup.h"
#include "tuner/log/log.h"

namespace hone {

// What a worker needs to time a model, and the names that its answer's numbers stand for. It holds no weights.
struct ModelOutline {
  v1::ModelStructure structure;
  std::vector<std::string> node_names;
};
// Fails if the model has unsupported nodes, or is too large to send.
absl::StatusOr<ModelOutline> OutlineModel(const ImportedModel& model);

// For one model on one CPU and thread count.
class ModelTiming {
 public:
  struct Options {
    bool brief = false;    // It changes no record.
    std::set<Slot> fixed;  // Their records stay as they are.
  };
  // `keys` are the model's tasks, and `node_names` are those of its outline.
  ModelTiming(ModelSlot slot, std::set<std::string> keys, const ScheduleBook& book, std::vector<std::string> node_names,
              Options options);

  // The log's time, if it is of these schedules and was taken with as much care.
  absl::StatusOr<std::optional<ModelTime>> FindStored(Log& log) const;

  // Fails if the time would be that of a program which no build emits.
  absl::StatusOr<v1::TrialRequest> MakeRequest(const v1::ModelStructure& structure) const;

  struct Outcome {
    ModelTime time;
    std::vector<Demotion> demotions;
  };
  // The result may come from anywhere.
  absl::StatusOr<Outcome> Finish(const v1::ModelResult& result) const;

 private:
  bool MayChange(const BestRecord& record) const;
  absl::StatusOr<Demotion> DemotionOf(const v1::ModelResult::Loser& loser) const;
  absl::StatusOr<LayerShare> ShareOf(const v1::ModelResult::Layer& layer) const;

  ModelSlot slot_;
  std::set<std::string> keys_;
  std::vector<BestRecord> records_;  // In the order of the request's choices.
  ScheduleBook book_;
  std::vector<std::string> node_names_;
  Options options_;
};

}  // namespace hone
