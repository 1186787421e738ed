#include "src/kernels/task/outliers.h"

#include <cmath>
#include <numeric>
#include <random>

#include "src/base/arithmetic.h"

namespace hone {
namespace {

struct Spread {
  double most_outliers;
  double deviation;  // Of made-up values, which puts their outliers in the middle of the class.
};
// By ValueClass::Outliers. Most layers of trained ResNets and text encoders are in the first two classes, and those of
// MobileNetV2 after a ReLU6 in the fourth.
constexpr std::array<Spread, 5> kSpreads = {{{0.0003, 7}, {0.007, 15}, {0.04, 24}, {0.2, 37}, {1, 100}}};

// Some channels are louder than others, which gathers the outliers in them. This is the deviation of their logarithms.
constexpr double kLoudness = 0.35;
// Of weights that are scaled so that each channel's largest is 127.
constexpr double kWeightDeviation = 33;

// Nearly normal, with a deviation of 1, and the same with every C++ library: the sum of eight random bytes.
double DrawNormal(std::mt19937_64& random) {
  constexpr double kMean = 8 * 127.5;
  constexpr double kDeviation = 209;
  const auto bytes = std::bit_cast<std::array<uint8_t, 8>>(random());
  return (std::accumulate(bytes.begin(), bytes.end(), 0) - kMean) / kDeviation;
}

void SetNearest(Array& bytes, int64_t index, double value) {
  bytes.SetInt(index, std::clamp<int64_t>(std::llround(value), Lowest(bytes.dtype()), Highest(bytes.dtype())));
}

void DrawInput(const Layer& layer, double deviation, Array& input, std::mt19937_64& random) {
  const Task task = TaskOf(layer);
  const int64_t zero_point = layer.conv.integer->input_zero_point;
  // After a ReLU, the values reach twice as far in the one direction that is left.
  if (zero_point == Lowest(input.dtype())) deviation *= 2;
  std::vector<double> deviations(task.input_channels());
  for (double& own : deviations) own = deviation * std::exp(kLoudness * (DrawNormal(random) - kLoudness));
  const int64_t channel_stride = task.input_layout() == Task::NCHW ? task.height().size() * task.width().size() : 1;
  for (int64_t i = 0; i < input.size(); ++i) {
    const double own = deviations[i / channel_stride % task.input_channels()];
    SetNearest(input, i, static_cast<double>(zero_point) + own * DrawNormal(random));
  }
}

void DrawFilters(Layer& layer, const ValueClass& values, double input_deviation, std::mt19937_64& random) {
  op::IntegerConv& integer = *layer.conv.integer;
  const int64_t depth = Product(layer.weights.shape(), 1);
  const double largest = values.four_bit_weights ? 7 : values.seven_bit_weights ? 64 : INT8_MAX;
  // Small sums need magnitudes that add up to less than 2^15.
  const double most_for_small_sums = values.small_sums ? 0x1p15 / static_cast<double>(depth) : largest;
  const double deviation = std::min(kWeightDeviation * largest / INT8_MAX, most_for_small_sums);
  for (int64_t i = 0; i < layer.weights.size(); ++i) {
    SetNearest(layer.weights, i,
               static_cast<double>(integer.weight_zero_points[i / depth]) +
                   std::clamp(deviation * DrawNormal(random), -largest, largest));
  }
  std::ranges::fill(layer.bias.As<int32_t>(), 0);
  const double sum_deviation = input_deviation * deviation * std::sqrt(static_cast<double>(depth));
  std::ranges::fill(integer.multipliers, static_cast<float>(std::min(55 / sum_deviation, 0.5)));
}

}  // namespace

double ShareOfOutliers(const Array& values) {
  HONE_CHECK(IsByte(values.dtype()) && values.size() > 0);
  std::array<int64_t, 256> counts = {};
  for (const uint8_t bits : values.As<uint8_t>()) ++counts[static_cast<uint8_t>(bits - Lowest(values.dtype()))];
  int64_t sum = 0;
  for (int64_t value = 0; value < std::ssize(counts); ++value) sum += value * counts[value];
  const int64_t first = std::clamp<int64_t>(sum / values.size() - 64, 0, 128);
  return 1 - Ratio(std::accumulate(counts.begin() + first, counts.begin() + first + 128, int64_t{0}), values.size());
}

ValueClass::Outliers ClassifyOutliers(double share) {
  HONE_CHECK(share <= 1);
  const auto* found = std::ranges::lower_bound(kSpreads, share, {}, &Spread::most_outliers);
  return static_cast<ValueClass::Outliers>(found - kSpreads.begin());
}

SampleLayer MakeLifelike(SampleLayer sample, const ValueClass& values, uint64_t seed) {
  HONE_CHECK(sample.layer.conv.integer.has_value());
  std::mt19937_64 random(seed);
  const double deviation =
      kSpreads[values.outliers == ValueClass::kUnknown ? ValueClass::kFew : values.outliers].deviation;
  Layer& layer = sample.layer;
  // Copies of an array share its bytes.
  layer.weights = Array(layer.weights.type());
  layer.bias = Array(layer.bias.type());
  Array input(layer.input_types[0]);
  DrawInput(layer, deviation, input, random);
  DrawFilters(layer, values, deviation, random);
  sample.inputs[0] = input;
  sample.inputs[1] = layer.weights;
  sample.inputs[2] = layer.bias;
  return sample;
}

}  // namespace hone
