#include "src/model/graph/quantization.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "src/model/graph/functions.h"

namespace hone {

absl::StatusOr<Quantization> MakeQuantization(std::vector<float> scales, std::vector<int64_t> zero_points, int64_t axis,
                                              const TensorType& stored) {
  if (IsFloat(stored.dtype) || stored.dtype == DType::kBool || stored.dtype == DType::kInt64) {
    return Unsupported("values cannot be quantized as ", Name(stored.dtype));
  }
  if (scales.empty()) return Invalid("its scale is missing");
  for (const float scale : scales) {
    if (!std::isfinite(scale) || scale <= 0) {
      return Invalid("it has a scale of ", scale,
                     ", and a scale must be positive and finite. Quantize the model again, ",
                     "with calibration data that holds no NaN and is not all zeros");
    }
  }
  for (const int64_t zero_point : zero_points) {
    if (zero_point < Lowest(stored.dtype) || zero_point > Highest(stored.dtype)) {
      return Invalid("its zero point ", zero_point, " is outside the range of ", Name(stored.dtype));
    }
  }
  if (zero_points.empty()) zero_points = {0};
  if (zero_points.size() == 1) zero_points.resize(scales.size(), zero_points.front());
  if (scales.size() == 1) scales.resize(zero_points.size(), scales.front());
  if (scales.size() != zero_points.size()) {
    return Invalid("it has ", scales.size(), " scales and ", zero_points.size(), " zero points");
  }
  if (scales.size() == 1) return Quantization{std::move(scales), std::move(zero_points)};
  if (axis < 0) axis += stored.rank();
  if (axis < 0 || axis >= stored.rank() || !stored.shape[axis].range().Holds(std::ssize(scales))) {
    return Invalid("it has ", scales.size(), " scales for axis ", axis, " of shape ", ToString(stored.shape));
  }
  return Quantization{std::move(scales), std::move(zero_points), axis};
}

int64_t RoundInto(float value, const OutputRange& range) {
  const auto low = static_cast<float>(range.min - range.zero_point);
  const auto high = static_cast<float>(range.max - range.zero_point);
  return static_cast<int64_t>(std::nearbyint(value > low ? std::min(value, high) : low)) + range.zero_point;
}

Expr RoundInto(Expr value, const OutputRange& range) {
  const auto zero_point = static_cast<double>(range.zero_point);
  const Expr clamped =
      Clamped(value, static_cast<double>(range.min) - zero_point, static_cast<double>(range.max) - zero_point);
  return Cast(clamped.Then(Opcode::kRoundToInt, DType::kInt32) + zero_point, range.dtype);
}

std::optional<RoundedFormula> SplitRounding(const Formula& formula) {
  if (!IsByte(formula.back().dtype)) return std::nullopt;
  // From the last operation back along the first arguments, with the constant that is the second where there is one.
  int at = static_cast<int>(formula.size() - 1);
  IntList constants;
  for (const Opcode wanted : {Opcode::kConvert, Opcode::kAdd, Opcode::kRoundToInt, Opcode::kMin, Opcode::kMax}) {
    const int second = formula[at].args[1];
    if (formula[at].op != wanted || (second >= 0 && formula[second].op != Opcode::kConstant)) return std::nullopt;
    if (second >= 0) constants.push_back(formula[second].immediate);
    at = formula[at].args[0];
  }
  const int64_t zero_point = constants[0];
  const auto bound = [&](int64_t bits) {
    return std::bit_cast<float>(static_cast<int32_t>(bits)) + static_cast<double>(zero_point);
  };
  const double min = bound(constants[2]);
  const double max = bound(constants[1]);
  const DType dtype = formula.back().dtype;
  const auto is_stored = [&](double value) {
    return value == std::floor(value) && value >= static_cast<double>(Lowest(dtype)) &&
           value <= static_cast<double>(Highest(dtype));
  };
  if (!is_stored(static_cast<double>(zero_point)) || !is_stored(min) || !is_stored(max) || min > max)
    return std::nullopt;
  return RoundedFormula{{formula.begin(), formula.begin() + at + 1},
                        {dtype, zero_point, static_cast<int64_t>(min), static_cast<int64_t>(max)}};
}

std::optional<FixedPointAdd> FixedPointAdd::Make(float a_ratio, int64_t a_zero_point, float b_ratio,
                                                 int64_t b_zero_point, const OutputRange& output) {
  const float larger = std::max(std::abs(a_ratio), std::abs(b_ratio));
  if (!(larger >= 0x1p-10F && larger < 0x1p8F)) return std::nullopt;
  const int shift = 20 - std::ilogb(larger);
  const auto fixed = [&](float ratio) { return std::lrint(std::ldexp(ratio, shift)); };
  return FixedPointAdd{a_zero_point, b_zero_point, fixed(a_ratio), fixed(b_ratio), shift, output};
}

int64_t FixedPointAdd::Apply(int64_t a, int64_t b) const {
  const int64_t sum = (a - a_zero_point) * a_multiplier + (b - b_zero_point) * b_multiplier + (1 << (shift - 1));
  return std::clamp((sum >> shift) + output.zero_point, output.min, output.max);
}

Expr FixedPointAdd::Apply(Expr a, Expr b) const {
  const auto number = [&](int64_t value) { return a.Constant(static_cast<double>(value), DType::kInt32); };
  const Expr offset = number((1 << (shift - 1)) - a_zero_point * a_multiplier - b_zero_point * b_multiplier);
  const Expr first = Cast(a, DType::kInt32) * number(a_multiplier);
  const Expr second = Cast(b, DType::kInt32) * number(b_multiplier);
  const Expr shifted = ((first + second + offset) >> number(shift)) + number(output.zero_point);
  return Cast(Min(Max(shifted, number(output.min)), number(output.max)), output.dtype);
}

}  // namespace hone
