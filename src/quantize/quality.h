// How near the quantized model stays to the float one.
#pragma once

#include <cmath>

#include "src/quantize/rounding/calibration.h"

namespace hone::quantize {

class SignalToNoise {
 public:
  // Of the first `count` elements. Those where `exact` is not finite are left out.
  void Add(const Array& exact, const Array& rounded, int64_t count);
  // Infinite if there is no noise.
  double decibels() const;
  bool is_finite() const { return std::isfinite(noise_); }

 private:
  double signal_ = 0;
  double noise_ = 0;
};

struct Quality {
  int64_t samples = 0;
  std::vector<SignalToNoise> layers;
  std::vector<SignalToNoise> outputs;
  // Shares of the samples, by the largest entry of the first output; only if that is a list of scores.
  std::optional<double> agreement;
  std::optional<double> float_accuracy;
  std::optional<double> quantized_accuracy;
};

// The scores that the first output has for each sample, or 0 if it is no list of them.
int64_t ClassesOf(const Graph& graph, int64_t batch_size);

// `exact` runs `graph` and has the `layers`; `rounded` has them as its last outputs. `labels` are none, or one for each
// sample.
absl::StatusOr<Quality> MeasureQuality(const Graph& graph, const TensorIds& layers, Probe& exact, Probe& rounded,
                                       const Samples& samples, const std::vector<int64_t>& labels,
                                       const OnSamples& on_samples);

}  // namespace hone::quantize
