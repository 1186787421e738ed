// The side that asks for a model's times under load, on one kind of CPU. It is the same for a farm and for a local job.
#pragma once

#include "hone/v1/trial.pb.h"
#include "src/kernels/task/extract.h"
#include "src/records/book/lookup.h"
#include "tuner/capacity/load_search.h"

namespace hone {

class LoadTiming {
 public:
  struct Model {
    const v1::ModelStructure& structure;
    const v1::LoadSizes& sizes;
    std::vector<TaskUses> tasks;
  };
  // It goes on from the times that `search` has. What the model refers to must outlive it.
  LoadTiming(Model model, const std::vector<BestRecord>& records, double latency_us, CpuCapacity search);

  // Nothing once the search is over. Each request is followed by one Finish.
  std::optional<v1::TrialRequest> Next();
  // The result may come from anywhere. One that is not sound becomes the setting's failure.
  void Finish(const v1::ModelResult& result);

  const CpuCapacity& search() const { return search_; }

 private:
  Model model_;
  ScheduleBook book_;  // With all that a build of the model could take.
  LoadSpace space_;
  CpuCapacity search_;
  std::optional<NextLoad> out_;
};

}  // namespace hone
