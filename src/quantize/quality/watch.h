// The tensors by which harm is measured, and how much noise is safe in each.
//
// An output's own signal-to-noise ratio misleads in three ways. An index or a list of detections jumps, so the floats
// that it is picked from are watched in its place. Large values drown small ones, as boxes do their scores, so the
// parts of a concatenation are watched apart. And what is the same for every input, such as an anchor, is no signal, so
// noise is held against how much a tensor *varies*.
#pragma once

#include "src/model/graph/graph.h"
#include "src/quantize/quality/quality.h"

namespace hone::quantize {

// Noise is safe this far below a tensor's variation.
inline constexpr double kSafeDecibels = 20;
// Probabilities lie near 0 or 1 wherever a model is sure, which hides the noise there, and leaves it where it decides.
inline constexpr double kSafeDecibelsOfProbabilities = 30;

// All are float32, and depend on a layer.
TensorIds WatchedTensors(const Graph& graph);

class Variation {
 public:
  explicit Variation(const TensorType& type);

  void Add(std::span<const float> values);
  // Call it once, after the last Add.
  void Settle();
  // The noise over what is safe. A NaN or an infinity counts as a great deal.
  double Strain(const SignalToNoise& measured) const;

 private:
  std::vector<double> sums_;  // For each place along the last axes, as far as their sizes are known.
  double squares_ = 0;
  int64_t values_ = 0;
  bool is_probability_ = true;
  double safe_noise_ = 0;
};

}  // namespace hone::quantize
