// The search of one task's space: what has been tried, and what to try next.
#pragma once

#include <map>
#include <random>
#include <set>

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

  // Keeps a schedule from being proposed while it is being measured.
  void Reserve(const Schedule& schedule) { reserved_.insert(schedule.SerializeAsString()); }
  void Release(const Schedule& schedule) { reserved_.erase(schedule.SerializeAsString()); }
  bool IsNew(const Schedule& schedule) const { return IsNew(schedule.SerializeAsString()); }

  // Up to `count` distinct schedules that have not been tried; none once no more can be found. `hints` are schedules
  // that did well on other tasks, and need not be legal here.
  absl::StatusOr<std::vector<Proposal>> Propose(size_t count, Strategy strategy, const CostModel& model,
                                                const std::vector<Schedule>& hints, std::mt19937_64& random) const;

  // The fastest so far, best first.
  std::vector<Schedule> Leaders(size_t count) const;
  int64_t tried() const { return std::ssize(tried_) - 1; }
  int64_t tried_since_gain() const { return tried_since_gain_; }
  int64_t reserved() const { return std::ssize(reserved_); }

 private:
  struct Tried {
    Schedule schedule;
    std::optional<double> relative;
  };

  // Trials so far of the schedule's rarest knob value.
  int64_t Familiarity(const Schedule& schedule) const;
  bool IsNew(const std::string& key) const { return !tried_.contains(key) && !reserved_.contains(key); }

  Space space_;
  Featurizer featurizer_;
  std::map<std::string, Tried> tried_;  // By serialized schedule, the default among them.
  std::set<std::string> reserved_;
  std::map<std::pair<int, uint32_t>, int64_t> value_trials_;  // By knob and value.
  // Of the last real gain. The leader would not do as the centre of a descent: among ties it keeps changing.
  Schedule centre_;
  double lowest_ = 1;
  int64_t tried_since_gain_ = 0;
};

}  // namespace hone
