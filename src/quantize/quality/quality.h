// How near a quantized model stays to the float one.
#pragma once

#include <cmath>
#include <optional>

#include "src/model/graph/array.h"

namespace hone::quantize {

class SignalToNoise {
 public:
  // Of the first `share` of the elements that both have, since a batch may end in repeats, and sizes that depend on
  // data may differ. Those where `exact` is not finite are left out.
  void Add(const Array& exact, const Array& rounded, double share);

  // Infinite if there is no noise.
  double decibels() const;
  bool is_finite() const { return std::isfinite(noise_); }
  // The mean over the runs of the noise's root mean square. Unlike a mean of squares, no single run decides it, and it
  // is what the share of changed answers goes with.
  double amplitude_of_noise() const { return runs_ == 0 ? 0 : amplitudes_ / runs_; }
  // The mean over the runs of the cosine between the two.
  double cosine() const { return runs_ == 0 ? 1 : cosines_ / runs_; }

 private:
  double signal_ = 0;
  double noise_ = 0;
  double amplitudes_ = 0;
  double cosines_ = 0;
  double runs_ = 0;
};

struct Quality {
  int64_t samples = 0;
  std::vector<SignalToNoise> outputs;
  // The most noise that any watched tensor has, over what is safe for it; see watch.h.
  double strain = 0;
  // Shares of the samples, by the largest entry of the first output; only if that is a list of scores.
  std::optional<double> agreement;
  std::optional<double> float_accuracy;
  std::optional<double> quantized_accuracy;
  double error_of_loss = 0;     // The standard error of the difference between those two.
  std::optional<double> score;  // The mean of the user's own.

  // Of the worst output.
  double decibels() const;
  double cosine() const;
};

}  // namespace hone::quantize
