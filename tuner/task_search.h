// The search of one task's space: what has been tried, and what to try next.
#pragma once

#include <map>
#include <random>

#include "src/schedule/space.h"
#include "tuner/cost_model.h"

namespace hone {

enum class Strategy : uint8_t { kModel, kRandom };

struct Proposal {
  Schedule schedule;
  std::optional<double> predicted;  // Only if a trained model chose it.
};

// Times are multiples of the default schedule's.
class TaskSearch {
 public:
  TaskSearch(const Task& task, const Isa& isa, int threads, const v1::Machine& machine,
             const Schedule& default_schedule);

  const Space& space() const { return space_; }
  const Featurizer& featurizer() const { return featurizer_; }

  // Without a time, the schedule failed. A later time of the same schedule replaces the earlier.
  void Observe(const Schedule& schedule, std::optional<double> relative);

  // Up to `count` distinct schedules that have not been tried; none once no more can be found. `hints` are schedules
  // that did well on other tasks, and need not be legal here.
  absl::StatusOr<std::vector<Proposal>> Propose(size_t count, Strategy strategy, const CostModel& model,
                                                const std::vector<Schedule>& hints, std::mt19937_64& random) const;

  // The fastest so far, best first.
  std::vector<Schedule> Leaders(size_t count) const;
  int64_t tried() const { return std::ssize(tried_) - 1; }
  int64_t tried_since_gain() const { return tried_since_gain_; }

 private:
  struct Tried {
    Schedule schedule;
    std::optional<double> relative;
  };

  Space space_;
  Featurizer featurizer_;
  std::map<std::string, Tried> tried_;  // By serialized schedule, the default among them.
  double lowest_ = 1;
  int64_t tried_since_gain_ = 0;
};

}  // namespace hone
