// Scales and zero points, and weights rounded to them. Each scale is a normal float, and so is the product of two.
#pragma once

#include "src/model/graph/array.h"
#include "src/model/graph/quantization.h"
#include "src/quantize/rounding/ranges.h"

namespace hone::quantize {

Quantization ActivationScale(const Range& range, DType dtype);

struct WeightOptions {
  bool per_channel = true;
  bool power_of_two = false;
  int64_t bits = 8;   // Or 4.
  int64_t block = 0;  // If it is not 0, dense layers get a scale for each so many inputs.
};

// Both are symmetric, with one scale or one for each output channel.
struct IntegerWeights {
  Array weights;  // int8, of the same shape.
  std::vector<float> scales;
  Array
      bias;  // int32, in units of `bias_scales`, which are the input's scale times the weights'. Without any, float32.
  std::vector<float> bias_scales;
  int64_t bits = 8;
  int64_t block = 0;  // If it is not 0, `scales` are by filter and block.

  // What the integers stand for, in float32.
  Array RealWeights() const;
  Array RealBias() const;
  void AddToBias(const std::vector<double>& amounts);
};

// `weights` have the output channels first. REQUIRES: all values are finite.
IntegerWeights RoundWeights(const Array& weights, const Array& bias, float input_scale, const WeightOptions& options);
// The same for a table, or for a dense layer whose input has no scale until it runs. Its bias stays in float32.
IntegerWeights RoundWeightsAlone(const Array& weights, const Array& bias, const WeightOptions& options);
// The same for a dense layer, with blocks.
IntegerWeights RoundBlocks(const Array& weights, const Array& bias, const WeightOptions& options);

}  // namespace hone::quantize
