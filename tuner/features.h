// What the cost model sees of a task, a schedule and a CPU.
#pragma once

#include <array>

#include "hone/v1/trial.pb.h"
#include "src/schedule/plan.h"

namespace hone {

// The model is trained from the log in each run and never stored, so features may change freely.
using Features = std::array<float, 51>;

class Featurizer {
 public:
  // Times are predicted as multiples of the `baseline` schedule's, so features compare with it too.
  // REQUIRES: `baseline`, and each schedule given later, is legal for the task.
  Featurizer(Task task, const Isa& isa, int threads, v1::Machine machine, const Schedule& baseline);

  Features Describe(const Schedule& schedule) const;
  // The analytic estimate of the schedule's time over the baseline's, from what Describe gave.
  static double EstimatedRelative(const Features& features);

 private:
  Task task_;
  const Isa* isa_;
  int threads_;
  v1::Machine machine_;
  double baseline_cycles_;
};

}  // namespace hone
