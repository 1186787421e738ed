// The progress of one quantization, and its budget.
#pragma once

#include <functional>

#include "absl/time/clock.h"
#include "src/base/arithmetic.h"
#include "src/quantize/samples/samples.h"

namespace hone::quantize {

// In their order. Each has a fixed share of the progress, and of the budget.
enum class Stage : uint8_t { kCalibrating, kTiming, kWeighing, kSearching, kChecking };

// Is told what is going on and the share of all work that is done. It can end the work by failing.
using OnProgress = std::function<absl::Status(const char* stage, double done)>;

// A part of a stage, in shares of it.
struct Stretch {
  double from = 0;
  double to = 1;

  double At(double share) const { return from + (to - from) * share; }
  Stretch Part(int64_t index, int64_t count) const { return {At(Ratio(index, count)), At(Ratio(index + 1, count))}; }
};

class Pace {
 public:
  Pace(OnProgress on_progress, absl::Time start, absl::Duration budget)
      : on_progress_(std::move(on_progress)), start_(start), budget_(budget) {}

  void Begin(Stage stage) { stage_ = stage; }
  absl::Status Tell(double share_of_stage);

  absl::Time Deadline(double share_of_stage = 1) const { return start_ + budget_ * ShareOfAll(share_of_stage); }
  // For a caller that then leaves work out.
  bool MustHurry(double share_of_stage = 1);
  // The names of the stages that had to.
  const std::vector<std::string>& hurried() const { return hurried_; }

  using Visit = std::function<absl::Status(const Batch&)>;
  absl::Status WalkAll(const Samples& samples, Stretch stretch, const Visit& visit) {
    return WalkInTime(samples, stretch, /*fewest_batches=*/INT64_MAX, visit);
  }
  // It stops when the stretch's time is up.
  absl::Status WalkInTime(const Samples& samples, Stretch stretch, int64_t fewest_batches, const Visit& visit);

 private:
  double ShareOfAll(double share_of_stage) const;

  OnProgress on_progress_;
  absl::Time start_;
  absl::Duration budget_;
  Stage stage_ = Stage::kCalibrating;
  double done_ = 0;
  std::vector<std::string> hurried_;
};

}  // namespace hone::quantize
