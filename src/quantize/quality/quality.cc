#include "src/quantize/quality/quality.h"

#include <algorithm>

namespace hone::quantize {

void SignalToNoise::Add(const Array& exact, const Array& rounded, double share) {
  const int64_t count = std::llround(static_cast<double>(std::min(exact.size(), rounded.size())) * share);
  const auto add = [&](auto truth_at, auto value_at) {
    double signal = 0;
    double noise = 0;
    double product = 0;
    double own_squares = 0;
    for (int64_t i = 0; i < count; ++i) {
      const double truth = truth_at(i);
      const double value = value_at(i);
      if (!std::isfinite(truth)) continue;
      signal += truth * truth;
      noise += (value - truth) * (value - truth);
      product += truth * value;
      own_squares += value * value;
    }
    signal_ += signal;
    noise_ += noise;
    amplitudes_ += std::sqrt(noise / static_cast<double>(std::max<int64_t>(count, 1)));
    const double cosine = noise == 0 ? 1 : product / std::sqrt(signal * own_squares);
    cosines_ += std::isfinite(cosine) ? cosine : 0;
    ++runs_;
  };
  if (!IsFloat(exact.dtype()))
    return add([&](int64_t i) { return exact.FloatAt(i); }, [&](int64_t i) { return rounded.FloatAt(i); });
  add([values = exact.As<float>()](int64_t i) { return values[i]; },
      [values = rounded.As<float>()](int64_t i) { return values[i]; });
}

double SignalToNoise::decibels() const {
  constexpr double kOnlyNoise = -99;
  if (noise_ == 0) return INFINITY;
  return signal_ > 0 && std::isfinite(noise_) ? std::max(10 * std::log10(signal_ / noise_), kOnlyNoise) : kOnlyNoise;
}

double Quality::decibels() const { return std::ranges::min(outputs, {}, &SignalToNoise::decibels).decibels(); }
double Quality::cosine() const { return std::ranges::min(outputs, {}, &SignalToNoise::cosine).cosine(); }

}  // namespace hone::quantize
