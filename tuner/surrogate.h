// A Gaussian process over one task's schedules. XGBoost needs dozens of trials to learn anything and has no notion of
// doubt; this corrects its predictions after every trial, and says where another is most likely to gain.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tuner/features.h"

namespace hone {

// Times are multiples of the default schedule's.
class Surrogate {
 public:
  struct Point {
    Described described;
    double predicted = 1;  // By the cost model.
  };

  // `times` has one for each of `tried`, whose first is the default schedule. REQUIRES a candidate.
  Surrogate(std::span<const Point> tried, const std::vector<double>& times, std::span<const Point> candidates);
  Surrogate(const Surrogate&) = delete;
  Surrogate& operator=(const Surrogate&) = delete;
  ~Surrogate();

  double Time(size_t candidate) const;
  // The gain to expect, as a share of the best time so far, for what the trial costs.
  double Worth(size_t candidate) const;
  // It is about to be timed, so those like it have less to teach.
  void Take(size_t candidate);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hone
