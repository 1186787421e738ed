// What the cost model sees of a task, a schedule and a CPU.
#pragma once

#include <array>

#include "hone/v1/trial.pb.h"
#include "src/kernels/families/families.h"

namespace hone {

// The model is trained from the log in each job and never stored, so features can change freely.
using Features = std::array<float, 41 + kKnobs>;

// A schedule, with what the search knows of it before it is timed.
struct Described {
  Schedule schedule;
  std::string algorithm;
  Features features;
  // What its multiplies alone take, over what those of the direct sum take with the ISA's fastest instruction.
  double multiply_time = 1;
};

class Featurizer {
 public:
  // Times are predicted as multiples of the `baseline` schedule's, so features compare with it too.
  // REQUIRES: `baseline`, and each schedule given later, is legal for the task.
  Featurizer(Task task, const Isa& isa, int threads, v1::Machine machine, const Schedule& baseline);

  Described Describe(const Schedule& schedule) const;
  // Equal for featurizers of the same task, ISA, threads and kind of CPU.
  size_t identity() const { return identity_; }
  // The analytic estimate of the schedule's time over the baseline's, from what Describe gave.
  static double EstimatedRelative(const Features& features);
  // About how long a trial takes, as a multiple of the quickest. Most of it is compiling, which grows with the code.
  static double TrialCost(const Features& features);
  // The estimate's terms for multiplying, the epilogue, staging and overhead.
  static constexpr int kEstimateParts = 4;
  static double EstimatePart(const Features& features, int part) { return features[1 + part]; }

 private:
  PlanPtr PlanOf(const Schedule& schedule) const;

  Task task_;
  const Isa* isa_;
  int threads_;
  v1::Machine machine_;
  double baseline_cycles_;
  size_t identity_;
};

}  // namespace hone
