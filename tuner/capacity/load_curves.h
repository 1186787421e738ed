// Predicts the time of a run under any load from the few loads that have been timed, and says how sure it is.
#pragma once

#include <memory>
#include <span>

#include "hone/v1/capacity.pb.h"

namespace hone {

// Two Gaussian processes over the logarithms of the threads and the batch, and over the share of the cores that are
// busy. Before any time is known, a run's time goes with its batch and against its threads. One process learns how the
// mean time departs from that, and the other how far the 99th percentile lies above the mean.
class LoadCurves {
 public:
  // REQUIRES: there is a time, and none has failed.
  LoadCurves(std::span<const v1::LoadTime> times, int cores);
  LoadCurves(const LoadCurves&) = delete;
  LoadCurves& operator=(const LoadCurves&) = delete;
  ~LoadCurves();

  // All are natural logarithms, of microseconds or of ratios.
  struct Prediction {
    double mean_time;
    double deviation;  // Of that.
    double tail;       // The 99th percentile over the mean.
  };
  Prediction Predict(const v1::LoadSetting& setting) const;

 private:
  class Process;

  int cores_;
  std::unique_ptr<Process> mean_time_;
  std::unique_ptr<Process> tail_;
};

}  // namespace hone
