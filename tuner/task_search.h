// The search of one task's space: what has been tried, and what to try next.
#pragma once

#include <map>
#include <random>
#include <set>

#include "src/kernels/families/space.h"
#include "tuner/cost_model.h"
#include "tuner/surrogate.h"

namespace hone {

enum class Strategy : uint8_t { kModel, kRandom };

struct Proposal {
  Schedule schedule;
  std::optional<double> predicted;  // Only if a trained model chose it.
};

// Schedules that have won elsewhere. They need not be legal for the task.
struct Hints {
  std::vector<Schedule> same_task;  // For another CPU or thread count; the first few are tried at once.
  std::vector<Schedule> other_tasks;
};

// Times are multiples of the default schedule's.
//
// No change of one knob leads from one algorithm to a good schedule of another. So each algorithm's own default is
// tried first, and the search goes on around the leader of each that could still win.
class TaskSearch {
 public:
  // `defaults` has one for each algorithm. The first is the task's default.
  TaskSearch(const Task& task, const Isa& isa, int threads, const v1::Machine& machine,
             const std::vector<Schedule>& defaults)
      : TaskSearch(Space(task, isa), Featurizer(task, isa, threads, machine, defaults.at(0)), defaults) {}
  TaskSearch(Space space, Featurizer featurizer, std::vector<Schedule> defaults);

  const Space& space() const { return space_; }

  CostModel::Example ExampleOf(const Schedule& schedule, std::optional<double> relative) const {
    return {featurizer_.identity(), featurizer_.Describe(schedule).features, relative};
  }

  // Without a time, the schedule failed. A later time of the same schedule replaces the earlier.
  void Observe(const Schedule& schedule, std::optional<double> relative);

  // Keeps a schedule from being proposed while it is being measured.
  void Reserve(const Schedule& schedule) { reserved_.insert(schedule.SerializeAsString()); }
  void Release(const Schedule& schedule) { reserved_.erase(schedule.SerializeAsString()); }
  bool IsNew(const Schedule& schedule) const { return IsNew(schedule.SerializeAsString()); }

  // Up to `count` distinct schedules that have not been tried; none once no more can be found.
  absl::StatusOr<std::vector<Proposal>> Propose(size_t count, Strategy strategy, const CostModel& model,
                                                const Hints& hints, std::mt19937_64& random) const;
  // Whether so many in a row have gained nothing, those out included, that more are unlikely to.
  bool converged() const;

  // The fastest so far, best first.
  std::vector<Schedule> Leaders(size_t count) const;
  // The leader of each other algorithm that could still overtake the fastest.
  std::vector<Schedule> Rivals() const;
  // The least time that any of the algorithms needs for its multiplies, over that of the direct sum at the peak.
  double least_multiply_time() const { return least_multiply_time_; }
  int64_t tried() const { return std::ssize(tried_) - 1; }
  int64_t tried_since_gain() const { return tried_since_gain_; }
  int64_t reserved() const { return std::ssize(reserved_); }

 private:
  class Candidates;
  struct Tried {
    Described described;
    std::optional<double> relative;
  };

  // The fastest first, and those that failed last.
  std::vector<const Tried*> Ranked() const;
  Candidates Gather(size_t count, const Hints& hints, std::mt19937_64& random) const;
  absl::StatusOr<std::unique_ptr<Surrogate>> Fit(const std::vector<Schedule>& candidates, const CostModel& model) const;
  bool IsNew(const std::string& key) const { return !tried_.contains(key) && !reserved_.contains(key); }

  Space space_;
  Featurizer featurizer_;
  std::vector<Schedule> defaults_;
  std::map<std::string, Tried> tried_;  // By serialized schedule, the default among them.
  std::set<std::string> reserved_;
  // Of the last real gain. The leader would not do as the centre of a descent: among ties it keeps changing.
  Schedule centre_;
  double lowest_ = 1;
  double least_multiply_time_ = 1;
  int64_t tried_since_gain_ = 0;
};

}  // namespace hone
