// What all jobs on one kind of CPU share: the cost model, and a tuner for each task, so that none is tuned twice.
#pragma once

#include <set>

#include "src/log/log.h"
#include "tuner/task_tuner.h"

namespace hone {

class Workbench {
 public:
  // `log` is only read, and must outlive this.
  Workbench(v1::Machine machine, Log& log, uint64_t seed) : machine_(std::move(machine)), log_(log), model_(seed) {}

  // A tuner lives while someone holds it, and is then resumed from the log again.
  absl::StatusOr<std::shared_ptr<TaskTuner>> TunerFor(const TuningTask& task);
  // For where another process may have logged a better schedule.
  absl::Status RefreshBest(TaskTuner& tuner);

  // Earlier trials for this target and thread count teach the model, whichever model they were for. Only the first call
  // does anything, and it gives up after `limit`.
  absl::Status LearnFromLog(const Target& target, int threads, absl::Duration limit);
  CostModel& model() { return model_; }

 private:
  v1::Machine machine_;
  Log& log_;
  CostModel model_;
  std::map<Slot, std::weak_ptr<TaskTuner>> tuners_;
  std::set<std::pair<std::string, int>> learnt_;
};

}  // namespace hone
