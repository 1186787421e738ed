// The end of a job lane: a worker builds and times each of the job's models.
#pragma once

#include "hone/v1/job_spec.pb.h"
#include "server/dispatcher.h"
#include "server/log_writer.h"
#include "tuner/models/model_timing.h"

namespace hone {

// One model at a time, since what one changes of a task's record holds for the next.
class LaneModels {
 public:
  // `lane` has the search's results, which the log may not have yet. `spec` must outlive the object.
  static absl::StatusOr<std::unique_ptr<LaneModels>> Open(const v1::JobSpec& spec, const v1::Job::Lane& lane, Log& log);

  // Nothing while one is out, or when all are done.
  absl::StatusOr<std::optional<v1::TrialRequest>> Next(Log& log);
  void Take(const Answer& answer, LogWrites& writes);
  bool done() const { return !out_ && next_ == spec_.models_size(); }
  // Adds the times, and gives its tasks their records as the models have left them.
  void AddTo(v1::Job::Lane& lane) const;

  LaneModels(const v1::JobSpec& spec, ModelSlot slot, Architecture architecture, ScheduleBook book)
      : spec_(spec), slot_(std::move(slot)), architecture_(architecture), book_(std::move(book)) {}

 private:
  ModelTiming TimingOf(const v1::ModelTasks& model) const;

  const v1::JobSpec& spec_;
  ModelSlot slot_;  // Of no model.
  Architecture architecture_;
  ScheduleBook book_;
  int next_ = 0;
  std::optional<ModelTiming> out_;  // For the last of `built_`.
  std::vector<v1::Job::BuiltModel> built_;
  std::set<Slot> changed_;
};

}  // namespace hone
