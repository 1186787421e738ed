#include "src/task/sample_layer.h"

#include <algorithm>
#include <cmath>
#include <random>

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

void FitIntegerValues(Layer& layer, std::mt19937_64& random) {
  op::IntegerConv& integer = *layer.conv.integer;
  const int64_t input_offset = 90 + static_cast<int64_t>(random() % 30);
  integer.input_zero_point = Lowest(layer.input_types[0].dtype) + input_offset;
  std::ranges::fill(integer.weight_zero_points,
                    layer.weights.dtype() == DType::kUInt8 ? 131 + static_cast<int64_t>(random() % 16) : 0);
  const int64_t depth = Product(layer.weights.shape(), 1);
  for (int64_t o = 0; o < layer.bias.size(); ++o) {
    double sum = 0;
    double squares = 1;
    for (int64_t k = 0; k < depth; ++k) {
      const auto weight = static_cast<double>(layer.weights.IntAt(o * depth + k) - integer.weight_zero_points[o]);
      sum += weight;
      squares += weight * weight;
    }
    const double deviation = kByteDeviation * std::sqrt(squares);
    const double jitter = static_cast<double>(random() % 1000) / 1000 - 0.5;
    layer.bias.SetInt(o, std::llround(jitter * deviation - (kByteMean - static_cast<double>(input_offset)) * sum));
    if (!integer.multipliers.empty()) integer.multipliers[o] = static_cast<float>(55 / deviation);
  }
  integer.output = NarrowedRange(integer.output.dtype, random);
  if (integer.residual) {
    integer.residual =
        FixedPointAdd::Make(0.83F, integer.output.zero_point, 0.47F, Lowest(layer.input_types[3].dtype) + 140,
                            NarrowedRange(integer.output.dtype, random));
  }
}

}  // namespace

SampleLayer MakeSampleLayer(const Task& task, uint64_t seed) {
  std::mt19937_64 random(seed);
  Layer layer = BlankLayer(task);
  layer.weights = RandomArray(layer.weights.type(), random);
  if (layer.conv.integer) {
    FitIntegerValues(layer, random);
  } else {
    layer.bias = RandomArray(layer.bias.type(), random);
    layer.conv.clamp = {-2, 3};
  }
  std::vector<Array> inputs = {RandomArray(layer.input_types[0], random), layer.weights, layer.bias};
  if (task.residual_type() != Task::NONE) inputs.push_back(RandomArray(layer.input_types[3], random));
  return {layer, inputs};
}

}  // namespace hone
