// The arithmetic of quantized values: each rounding rule as a scalar function, and as a formula that gives the same
// bytes.
#pragma once

#include <optional>
#include <vector>

#include "src/model/graph/formula.h"

namespace hone {

// real = (stored - zero_point) * scale, for a whole tensor or for each index along `axis`.
struct Quantization {
  std::vector<float> scales = {1};
  std::vector<int64_t> zero_points = {0};  // As many as scales.
  int64_t axis = 0;

  bool per_tensor() const { return scales.size() == 1; }
  float scale(int64_t channel = 0) const { return scales[per_tensor() ? 0 : channel]; }
  int64_t zero_point(int64_t channel = 0) const { return zero_points[per_tensor() ? 0 : channel]; }
  bool operator==(const Quantization&) const = default;
};

// Checks scales and zero points from a file against the tensor that they describe, and makes `axis` non-negative.
absl::StatusOr<Quantization> MakeQuantization(std::vector<float> scales, std::vector<int64_t> zero_points, int64_t axis,
                                              const TensorType& stored);

// The last step of every quantized operator: add the zero point to a rounded value, and clamp.
struct OutputRange {
  DType dtype = DType::kUInt8;
  int64_t zero_point = 0;
  int64_t min = 0;
  int64_t max = UINT8_MAX;

  static OutputRange Whole(DType dtype, int64_t zero_point) {
    return {dtype, zero_point, Lowest(dtype), Highest(dtype)};
  }
  bool clamps() const { return min > Lowest(dtype) || max < Highest(dtype); }
  bool operator==(const OutputRange&) const = default;
};

// clamp(rne(value) + zero_point). NaN gives the minimum.
int64_t RoundInto(float value, const OutputRange& range);
Expr RoundInto(Expr value, const OutputRange& range);

// A formula that ends in RoundInto, as its two parts.
struct RoundedFormula {
  Formula value;
  OutputRange range;
};
// Nothing unless the formula ends so, and gives bytes.
std::optional<RoundedFormula> SplitRounding(const Formula& formula);

// The rule for conv, depthwise and dense, which XNNPACK and onnxruntime share.
inline int64_t Requantize(int32_t accumulator, float multiplier, const OutputRange& range) {
  return RoundInto(static_cast<float>(accumulator) * multiplier, range);
}

// a + b, or a - b, in fixed point: ((a - za) * ma + (b - zb) * mb + half) >> shift. The multipliers have at most 21
// bits, so nothing overflows int32. Ties round up.
struct FixedPointAdd {
  int64_t a_zero_point = 0;
  int64_t b_zero_point = 0;
  int64_t a_multiplier = 1;
  int64_t b_multiplier = 1;
  int64_t shift = 1;
  OutputRange output;

  // The ratios are each input's scale over the output's. Gives nothing if they are too extreme for the fixed point.
  static std::optional<FixedPointAdd> Make(float a_ratio, int64_t a_zero_point, float b_ratio, int64_t b_zero_point,
                                           const OutputRange& output);
  FixedPointAdd Swapped() const { return {b_zero_point, a_zero_point, b_multiplier, a_multiplier, shift, output}; }
  int64_t Apply(int64_t a, int64_t b) const;
  Expr Apply(Expr a, Expr b) const;
  bool operator==(const FixedPointAdd&) const = default;
};

}  // namespace hone
