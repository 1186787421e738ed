#include "src/kernels/task/sample_layer.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "src/kernels/task/products.h"

namespace hone {
namespace {

// The mean and the deviation of RandomArray's bytes, above the type's lowest value.
constexpr double kByteMean = 127.5;
constexpr double kByteDeviation = 85;

Array RandomArray(const TensorType& type, std::mt19937_64& random) {
  Array array(type);
  if (IsFloat(type.dtype)) {
    for (float& value : array.As<float>()) value = static_cast<float>(random() >> 40) * 0x1p-23F - 1;
    return array;
  }
  const auto lowest = static_cast<uint8_t>(Lowest(type.dtype));
  const std::span<uint8_t> bytes = array.As<uint8_t>();
  for (size_t first = 0; first < bytes.size(); first += 4) {
    const uint64_t bits = random();
    const uint64_t kind = bits >> 60;  // Whole dot steps of extremes are what overflow 16 bits.
    for (size_t i = first; i < std::min(first + 4, bytes.size()); ++i) {
      bytes[i] = static_cast<uint8_t>(lowest + (kind == 0 ? 0 : kind == 1 ? UINT8_MAX : bits >> (8 * (i - first))));
    }
  }
  return array;
}

OutputRange NarrowedRange(DType dtype, std::mt19937_64& random) {
  const auto within = [&](int64_t first, int64_t count) {
    return Lowest(dtype) + first + static_cast<int64_t>(random() % count);
  };
  return {dtype, within(100, 27), within(1, 4), within(251, 4)};
}

int64_t DrawInputZeroPoint(DType dtype, ValueClass::InputZeroPoint where, std::mt19937_64& random) {
  const int64_t anywhere = 90 + static_cast<int64_t>(random() % 30);
  return Lowest(dtype) + (where == ValueClass::kLowest ? 0 : where == ValueClass::kMiddle ? 128 : anywhere);
}

void DrawWeightZeroPoints(Layer& layer, const ValueClass& values, std::mt19937_64& random) {
  if (layer.weights.dtype() != DType::kUInt8) return;
  const auto draw = [&] { return 131 + static_cast<int64_t>(random() % 16); };
  std::vector<int64_t>& zero_points = layer.conv.integer->weight_zero_points;
  const bool needs_none = values.weight_zero_points == ValueClass::kNone && values.weight_terms == 1;
  std::ranges::fill(zero_points, needs_none ? 128 : draw());
  if (values.weight_zero_points == ValueClass::kPerChannel) std::ranges::generate(zero_points, draw);
}

// Scales a filter down until its products with bytes, and a bias as large, stay well within 2^23.
void ShrinkFilter(Layer& layer, int64_t channel) {
  constexpr int64_t kMostMagnitude = 1 << 14;
  const int64_t zero_point = layer.conv.integer->weight_zero_points[channel];
  const FilterSums sums = SumFilter(layer.weights, channel, zero_point);
  const int64_t divisor = 1 + (sums.positive + sums.negative) / kMostMagnitude;
  const int64_t depth = Product(layer.weights.shape(), 1);
  for (int64_t i = channel * depth; i < (channel + 1) * depth; ++i)
    layer.weights.SetInt(i, zero_point + (layer.weights.IntAt(i) - zero_point) / divisor);
}

void ClampFilterToSevenBits(Layer& layer, int64_t channel) {
  const int64_t zero_point = layer.conv.integer->weight_zero_points[channel];
  const int64_t depth = Product(layer.weights.shape(), 1);
  for (int64_t i = channel * depth; i < (channel + 1) * depth; ++i)
    layer.weights.SetInt(i, std::clamp(layer.weights.IntAt(i), zero_point - 64, zero_point + 64));
}

// Centres a channel's sums, and scales them to most of a byte.
void FitBiasAndMultiplier(Layer& layer, int64_t channel, std::mt19937_64& random) {
  op::IntegerConv& integer = *layer.conv.integer;
  const int64_t depth = Product(layer.weights.shape(), 1);
  double sum = 0;
  double squares = 1;
  for (int64_t i = channel * depth; i < (channel + 1) * depth; ++i) {
    const auto weight = static_cast<double>(layer.weights.IntAt(i) - integer.weight_zero_points[channel]);
    sum += weight;
    squares += weight * weight;
  }
  const double deviation = kByteDeviation * std::sqrt(squares);
  const double jitter = static_cast<double>(random() % 1000) / 1000 - 0.5;
  const auto input_offset = static_cast<double>(integer.input_zero_point - Lowest(layer.input_types[0].dtype));
  layer.bias.SetInt(channel, std::llround(jitter * deviation - (kByteMean - input_offset) * sum));
  // Above a half, a sum could overflow.
  if (!integer.multipliers.empty()) integer.multipliers[channel] = std::min(static_cast<float>(55 / deviation), 0.5F);
}

void DrawOutputRanges(Layer& layer, const ValueClass& values, std::mt19937_64& random) {
  op::IntegerConv& integer = *layer.conv.integer;
  const DType dtype = integer.output.dtype;
  integer.output = NarrowedRange(dtype, random);
  OutputRange last = integer.residual ? NarrowedRange(dtype, random) : integer.output;
  if (!values.output_zero_point) last.zero_point = 0;
  if (!values.clamps) last = OutputRange::Whole(dtype, last.zero_point);
  if (!integer.residual) integer.output = last;
  if (values.small_sums) {  // A ReLU, which needs no clamp if the zero point is the type's lowest value.
    OutputRange& own = integer.output;
    if (!integer.residual && !values.clamps) own.zero_point = own.min;
    own.min = own.zero_point;
  }
  if (integer.residual) {
    const int64_t residual_zero_point = Lowest(layer.input_types[3].dtype) + 140;
    integer.residual = FixedPointAdd::Make(0.83F, integer.output.zero_point, 0.47F, residual_zero_point, last);
  }
}

void FitIntegerValues(Layer& layer, const ValueClass& values, std::mt19937_64& random) {
  op::IntegerConv& integer = *layer.conv.integer;
  integer.input_zero_point = DrawInputZeroPoint(layer.input_types[0].dtype, values.input_zero_point, random);
  DrawWeightZeroPoints(layer, values, random);
  for (int64_t channel = 0; channel < layer.bias.size(); ++channel) {
    if (values.seven_bit_weights) ClampFilterToSevenBits(layer, channel);
    if (values.small_sums) ShrinkFilter(layer, channel);
    FitBiasAndMultiplier(layer, channel, random);
  }
  DrawOutputRanges(layer, values, random);
  if (values.table) integer.table = RandomArray({integer.output.dtype, {256}}, random);
}

void KeepTopBits(Array& bytes, int64_t bits) {
  for (int8_t& value : bytes.As<int8_t>()) value = static_cast<int8_t>(value >> (8 - bits));
}

// The real weights lie within 1, as a float task's do.
void FitBlocks(Array& weights, op::BlockedWeights& blocked, std::mt19937_64& random) {
  KeepTopBits(weights, blocked.bits);
  blocked.scales = RandomArray(blocked.scales.type(), random);
  for (float& scale : blocked.scales.As<float>()) scale = std::ldexp(scale, -static_cast<int>(blocked.bits));
  if (!blocked.zero_points) return;
  blocked.zero_points = RandomArray(blocked.zero_points->type(), random);
  KeepTopBits(*blocked.zero_points, blocked.bits);
}

SampleLayer DrawProducts(const Task& task, std::mt19937_64& random) {
  SampleLayer sample = {{.input_types = UsualOperandTypes(task), .products = UsualProducts(task)}};
  for (const TensorType& type : sample.layer.input_types) sample.inputs.push_back(RandomArray(type, random));
  sample.layer.weights = sample.inputs[1];
  return sample;
}

SampleLayer DrawLayer(const Task& task, const ValueClass& values, uint64_t seed) {
  std::mt19937_64 random(seed);
  if (IsProducts(task)) return DrawProducts(task, random);
  Layer layer = BlankLayer(task);
  layer.weights = RandomArray(layer.weights.type(), random);
  if (layer.conv.blocked) FitBlocks(layer.weights, *layer.conv.blocked, random);
  if (values.four_bit_weights) KeepTopBits(layer.weights, 4);
  if (layer.conv.integer) {
    FitIntegerValues(layer, values, random);
  } else {
    layer.bias = RandomArray(layer.bias.type(), random);
    if (values.clamps) layer.conv.clamp = {-2, 3};
  }
  layer.conv.tail = UsualTail(values.tail, layer.conv.type_before_tail());
  std::vector<Array> inputs = {RandomArray(layer.input_types[0], random), layer.weights, layer.bias};
  if (task.residual_type() != Task::NONE) inputs.push_back(RandomArray(layer.input_types[3], random));
  return {layer, inputs};
}

}  // namespace

SampleLayer MakeSampleLayer(const Task& task, uint64_t seed) { return DrawLayer(task, UsualValues(task), seed); }

absl::StatusOr<SampleLayer> MakeSampleLayer(const Task& task, const ValueClass& values, uint64_t seed) {
  HONE_RETURN_IF_ERROR(CheckFitsTask(values, task));
  SampleLayer sample = DrawLayer(task, values, seed);
  if (!Covers(values, ValuesOf(sample.layer)))
    return Invalid("the values '", ToString(values), "' contradict each other");
  return sample;
}

}  // namespace hone
