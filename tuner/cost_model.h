// One XGBoost model for all tasks. It predicts how the times of one task's schedules compare.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "src/base/status.h"
#include "tuner/features.h"

namespace hone {

class CostModel {
 public:
  // Training takes no more than this many of the latest examples.
  static constexpr int64_t kMaxExamples = 3000;

  explicit CostModel(uint64_t seed) : seed_(seed) {}

  struct Example {
    size_t task = 0;  // The same for examples whose times are relative to the same default.
    Features features;
    std::optional<double> relative;  // Without one, the schedule failed.
  };
  // How much worse than this a schedule is does not matter.
  static constexpr double kHopeless = 3;
  static double TimeToLearn(std::optional<double> relative);

  void Add(const Example& example);
  int64_t size() const { return std::ssize(examples_); }
  // Whether enough has been added since the last training to be worth another.
  bool IsStale() const;
  // A training works on its own copy of the examples, so it may run on another thread. REQUIRES: IsStale().
  using Trees = std::shared_ptr<void>;
  std::function<absl::StatusOr<Trees>()> PrepareTraining();
  void Adopt(Trees trees) { booster_ = std::move(trees); }
  bool trained() const { return booster_ != nullptr; }

  // Times as multiples of the default schedule's, which is the first row. The trees learn how the analytic estimate
  // errs, so before any training this gives that estimate.
  absl::StatusOr<std::vector<double>> Predict(const std::vector<Features>& rows) const;

 private:
  uint64_t seed_;
  std::deque<Example> examples_;
  int64_t added_since_training_ = 0;
  Trees booster_;
};

}  // namespace hone
