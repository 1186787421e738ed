// Times a loaded model.
#pragma once

#include <chrono>

#include "absl/time/time.h"
#include "src/compiler/library/loaded_model.h"

namespace hone {

// The same values each time. Wider integers are taken for indices, and stay 0. A decoder's are 1, which as a mask hides
// nothing.
std::vector<Array> RandomInputs(const LoadedModel& model);

using Clock = std::chrono::steady_clock;
inline double MicrosecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// Calls `work` at least `fewest` times, and until `duration` is over.
absl::Status RepeatFor(absl::Duration duration, int fewest, const std::function<absl::Status()>& work);

// Its times are in microseconds.
class Stopwatch {
 public:
  // The arguments must outlive it. REQUIRES: the model's sizes have been set to those of the inputs.
  // If those give caches a capacity, they grow in place.
  Stopwatch(LoadedModel& model, const std::vector<Array>& inputs, runtime::RunMode mode = runtime::kMadeUpInputs);

  absl::StatusOr<double> TimeRun();
  // Of LoadedModel::calls, with all their turns, in a whole run. REQUIRES: TimeRun has been called.
  absl::StatusOr<std::vector<double>> TimeCalls();

 private:
  LoadedModel& model_;
  std::vector<const void*> inputs_;
  runtime::RunMode mode_;
};

}  // namespace hone
