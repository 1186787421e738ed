// What a job lane does, once it has a kind of worker: it tunes, or it times a model under load.
#pragma once

#include "hone/v1/job_spec.pb.h"
#include "server/dispatcher.h"
#include "server/log_writer.h"
#include "tuner/workbench.h"

namespace hone {

// What jobs see of the farm in one turn of the planner.
struct Turn {
  Dispatcher& dispatcher;
  Log& log;  // To read.
  std::function<Workbench&(const v1::Machine&)> bench_for;
  std::vector<ConnectedWorker> workers;
  absl::Duration since_last;
  LogWrites writes;
};

class LaneWork {
 public:
  virtual ~LaneWork() = default;

  // Fills the queue, and says whether the work has ended. `saved` is the lane without what AddTo adds, and `trials`
  // limits the candidates over the lane's whole life.
  virtual absl::StatusOr<v1::Job::Lane::Ending> Advance(Turn& turn, int64_t queue, const v1::Job::Lane& saved,
                                                        std::optional<int64_t> trials) = 0;
  virtual void Take(const Answer& answer, LogWrites& writes) = 0;
  // Adds the figures so far.
  virtual void AddTo(v1::Job::Lane& lane) = 0;

  // Finished or out.
  virtual int64_t candidates() const { return 0; }
  // Whether the lane's clock runs.
  virtual bool spends_budget() const { return true; }
};

// The model's tasks for this target. The model is entered in the log with them.
absl::StatusOr<std::vector<TaskUses>> EnterModel(const v1::ModelTasks& model, const Target& target, LogWrites& writes);

}  // namespace hone
