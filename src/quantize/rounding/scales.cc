#include "src/quantize/rounding/scales.h"

#include <algorithm>
#include <cmath>

namespace hone::quantize {
namespace {

constexpr double kSmallestScale = 0x1p-60;
constexpr double kLargestScale = 0x1p60;
// For a tensor that was always 0. It is fine enough that the bias of a layer which reads it keeps its precision.
constexpr double kDeadScale = 0x1p-16;
// Leaves most of int32 for the sum that is added to it.
constexpr double kLargestBias = 0x1p29;

// int8 is symmetric, which runtimes rely on. Four bits cannot spare a step.
double RoundedWeight(double weight, double scale, int64_t bits) {
  return std::rint(bits == 4 ? std::clamp(weight / scale, -8.0, 7.0) : std::clamp(weight / scale, -127.0, 127.0));
}

// With 4 bits, clipping the largest weights costs less than the coarser steps that they would need.
double FittingScale(std::span<const float> weights, int64_t bits) {
  Range range;
  range.Cover(weights);
  if (bits == 8 || range.magnitude() == 0) return range.magnitude() / INT8_MAX;
  constexpr int kTries = 24;
  std::pair<double, double> best = {INFINITY, 0};  // The squared error, and the scale.
  for (int i = 0; i < kTries; ++i) {
    const double scale = range.magnitude() / 7 * std::pow(0.95, i);
    double error = 0;
    for (const double weight : weights) {
      const double difference = weight - RoundedWeight(weight, scale, bits) * scale;
      error += difference * difference;
    }
    best = std::min(best, {error, scale});
  }
  return best.second;
}

float AllowedScale(double scale, const WeightOptions& options) {
  scale = std::clamp(scale, kSmallestScale, kLargestScale);
  return static_cast<float>(options.power_of_two ? std::exp2(std::ceil(std::log2(scale))) : scale);
}

void RoundRun(const Array& weights, int64_t first, int64_t count, float scale, IntegerWeights& rounded) {
  std::ranges::transform(
      weights.As<float>().subspan(first, count), rounded.weights.As<int8_t>().begin() + first,
      [&](double weight) { return static_cast<int8_t>(RoundedWeight(weight, scale, rounded.bits)); });
}

}  // namespace

Array IntegerWeights::RealWeights() const {
  Array real({DType::kFloat32, weights.shape()});
  const int64_t depth = weights.size() / weights.shape()[0];
  const int64_t run = block == 0 ? depth : block;
  size_t runs = 0;
  for (int64_t filter = 0; filter < weights.size(); filter += depth) {
    for (int64_t first = filter; first < filter + depth; first += run) {
      const float scale = scales[runs++ % scales.size()];
      std::ranges::transform(weights.As<int8_t>().subspan(first, std::min(run, filter + depth - first)),
                             real.As<float>().begin() + first,
                             [&](int8_t weight) { return static_cast<float>(weight) * scale; });
    }
  }
  return real;
}

Array IntegerWeights::RealBias() const {
  std::vector<float> real = bias.Floats();
  for (size_t o = 0; o < real.size() && !bias_scales.empty(); ++o) real[o] *= bias_scales[o % bias_scales.size()];
  return Array::FromFloats(bias.shape(), real);
}

void IntegerWeights::AddToBias(const std::vector<double>& amounts) {
  HONE_CHECK(std::ssize(amounts) == bias.size());
  Array sum(bias.type());
  for (int64_t o = 0; o < bias.size(); ++o) {
    const double amount =
        bias_scales.empty() ? amounts[o] : std::nearbyint(amounts[o] / bias_scales[o % bias_scales.size()]);
    sum.SetDouble(o, bias.DoubleAt(o) + amount);
  }
  bias = sum;
}

Quantization ActivationScale(const Range& range, DType dtype) {
  const auto steps = static_cast<double>(Highest(dtype) - Lowest(dtype));
  const double scale = range.high == range.low
                           ? kDeadScale
                           : std::clamp((range.high - range.low) / steps, kSmallestScale, kLargestScale);
  return {{static_cast<float>(scale)}, {Lowest(dtype) + std::llround(std::min(-range.low / scale, steps))}};
}

IntegerWeights RoundWeights(const Array& weights, const Array& bias, float input_scale, const WeightOptions& options) {
  HONE_CHECK(AreFinite(weights.As<float>()));
  HONE_CHECK(AreFinite(bias.As<float>()));
  const int64_t channels = bias.size();
  const int64_t depth = weights.size() / channels;
  // A filter gets a coarser scale than its weights need if its bias would not fit otherwise.
  std::vector<double> needed(channels);
  for (int64_t o = 0; o < channels; ++o) {
    needed[o] = std::max(FittingScale(weights.As<float>().subspan(o * depth, depth), options.bits),
                         std::abs(double{bias.FloatAt(o)}) / input_scale / kLargestBias);
  }
  const double coarsest = std::ranges::max(needed) > 0 ? std::ranges::max(needed) : kDeadScale;

  IntegerWeights rounded = {
      Array({DType::kInt8, weights.shape()}), {}, Array({DType::kInt32, bias.shape()}), {}, options.bits};
  for (int64_t o = 0; o < (options.per_channel ? channels : 1); ++o) {
    rounded.scales.push_back(AllowedScale(options.per_channel && needed[o] > 0 ? needed[o] : coarsest, options));
    rounded.bias_scales.push_back(input_scale * rounded.scales.back());
  }
  for (int64_t o = 0; o < channels; ++o) {
    const size_t which = options.per_channel ? o : 0;
    RoundRun(weights, o * depth, depth, rounded.scales[which], rounded);
    rounded.bias.SetInt(o, std::llrint(std::clamp(double{bias.FloatAt(o)} / rounded.bias_scales[which],
                                                  -2 * kLargestBias, 2 * kLargestBias)));
  }
  return rounded;
}

IntegerWeights RoundWeightsAlone(const Array& weights, const Array& bias, const WeightOptions& options) {
  const Array no_bias({DType::kFloat32, {weights.shape()[0]}});
  IntegerWeights rounded = RoundWeights(weights, no_bias, /*input_scale=*/1, options);
  rounded.bias = bias;
  rounded.bias_scales.clear();
  return rounded;
}

IntegerWeights RoundBlocks(const Array& weights, const Array& bias, const WeightOptions& options) {
  HONE_CHECK(AreFinite(weights.As<float>()));
  const int64_t depth = weights.size() / bias.size();
  IntegerWeights rounded = {Array({DType::kInt8, weights.shape()}), {}, bias, {}, options.bits, options.block};
  for (int64_t filter = 0; filter < weights.size(); filter += depth) {
    for (int64_t first = filter; first < filter + depth; first += options.block) {
      const int64_t count = std::min(options.block, filter + depth - first);
      rounded.scales.push_back(
          AllowedScale(FittingScale(weights.As<float>().subspan(first, count), options.bits), options));
      RoundRun(weights, first, count, rounded.scales.back(), rounded);
    }
  }
  return rounded;
}

}  // namespace hone::quantize
