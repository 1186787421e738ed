// Conversions, rounding and remainders. The transcendental functions are in transcendentals.cc.
#include "src/model/graph/functions.h"

#include <cmath>

#include "src/model/graph/float_bits.h"

namespace hone {
namespace {

// float16 has 5 bits of exponent and 10 of fraction, where float32 has 8 and 23.
constexpr int32_t kFractionStep = 1 << 13;
constexpr int32_t kExponentGap = (127 - 15) << 23;
constexpr int32_t kHalfSign = 0x8000;
constexpr int32_t kHalfInfinity = 0x7C00;
constexpr int32_t kHalfNan = 0x7E00;
constexpr int32_t kHalfPayload = 0x01FF;  // What a NaN keeps when it is converted.
constexpr int32_t kFirstNormalHalf = 0x0400;
constexpr double kSmallestNormalHalf = 0x1p-14;
constexpr double kSubnormalHalfStep = 0x1p-24;
constexpr double kHalfOverflow = 65520;  // Halfway between the largest float16 and 2^16.

// Rounds away the bits below `step`, a power of two, with ties to even.
Expr RoundBits(Expr bits, int32_t step) {
  const Expr odd = Cast(Not(Equal(bits & step, 0)), DType::kInt32);
  const int32_t below_half = step / 2 - 1;
  return (bits + below_half + odd) & -step;
}

// |a| modulo |b|, of finite float32 values, by long division in float64. A digit has 28 bits and the divisor 24, so
// each product is exact. Ten digits span all of float32's exponents.
Expr RemainderOfMagnitudes(Expr a, Expr b) {
  constexpr int kDigitBits = 28;
  Expr rest = Cast(Abs(a), DType::kFloat64);
  const Expr divisor = Cast(Abs(b), DType::kFloat64);
  for (int digit = 9; digit >= 0; --digit) {
    const Expr unit = divisor * std::ldexp(1, kDigitBits * digit);
    rest = rest - Cast((rest / unit).Then(Opcode::kConvert, DType::kInt32), DType::kFloat64) * unit;
  }
  return Cast(rest, DType::kFloat32);
}

}  // namespace

Expr Cast(Expr x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.dtype() == DType::kFloat16) return Cast(x.Then(Opcode::kConvert, DType::kFloat32), dtype);
  if (dtype == DType::kFloat16) return Cast(x, DType::kFloat32).Then(Opcode::kConvert, dtype);
  if (dtype == DType::kBool) return Not(Equal(x, 0));
  if (!IsReal(x.dtype()) || IsReal(dtype)) return x.Then(Opcode::kConvert, dtype);
  const DType wide = dtype == DType::kInt64 ? dtype : DType::kInt32;
  const double limit = wide == DType::kInt64 ? 0x1p63 : 0x1p31;
  const double just_below = limit * (1 - (IsFloat(x.dtype()) ? 0x1p-24 : 0x1p-53));
  const Expr safe = Select(Equal(x, x), Clamped(x, -limit, just_below), x.Constant(0));
  return Cast(safe.Then(Opcode::kConvert, wide), dtype);
}

Expr WidenFloat16ByBits(Expr half) {
  const Expr bits = Cast(Bits(half), DType::kInt32);
  const Expr magnitude = bits & (kHalfSign - 1);
  const Expr normal = magnitude * kFractionStep + kExponentGap;
  const Expr quiet = Select(kHalfInfinity < magnitude, (magnitude & kHalfPayload) + kHalfNan, magnitude);
  const Expr large = FromBits(Select(magnitude < kHalfInfinity, normal, quiet * kFractionStep + 2 * kExponentGap));
  const Expr value = Select(magnitude < kFirstNormalHalf, Cast(magnitude, DType::kFloat32) * kSubnormalHalfStep, large);
  return FromBits(Bits(value) + (bits & kHalfSign) * 0x1p16);
}

Expr NarrowToFloat16ByBits(Expr x) {
  const Expr size = Abs(x);
  const Expr normal = (RoundBits(Bits(size), kFractionStep) - kExponentGap) >> 13;
  const Expr subnormal =
      (Min(size, kSmallestNormalHalf) * (1 / kSubnormalHalfStep)).Then(Opcode::kRoundToInt, DType::kInt32);
  const Expr beyond = Select(IsNan(x), ((Bits(x) >> 13) & kHalfPayload) + kHalfNan, normal.Constant(kHalfInfinity));
  const Expr magnitude = Select(size < kSmallestNormalHalf, subnormal, Select(size < kHalfOverflow, normal, beyond));
  return Cast(magnitude + ((Bits(x) >> 16) & kHalfSign), DType::kUInt16).Then(Opcode::kBitcast, DType::kFloat16);
}

Expr RoundToBFloat16(Expr x) { return KeepNan(x, FromBits(RoundBits(Bits(x), 1 << 16))); }

// A constant saturates, so the mask is the highest integer of either width.
Expr Abs(Expr x) { return IsReal(x.dtype()) ? FromBits(Bits(x) & kInfinity) : Select(x < 0, 0 - x, x); }
Expr Negate(Expr x) { return IsReal(x.dtype()) ? x * -1 : 0 - x; }
Expr Sign(Expr x) { return Select(0 < x, x.Constant(1), Select(x < 0, x.Constant(-1), x)); }

Expr Round(Expr x) { return IsReal(x.dtype()) ? x.Then(Opcode::kRound, x.dtype()) : x; }

Expr RoundByAdding(Expr x) {
  // From here up every value is a whole number, so adding it rounds.
  const double all_whole = IsFloat(x.dtype()) ? 0x1p23 : 0x1p52;
  const Expr size = Abs(x);
  const Expr whole = size + all_whole - all_whole;
  return Select(size < all_whole, Select(Bits(x) < 0, Negate(whole), whole), x);
}

Expr Floor(Expr x) {
  const Expr nearest = Round(x);
  return Select(x < nearest, nearest - 1, nearest);
}

Expr Ceil(Expr x) { return IsReal(x.dtype()) ? Negate(Floor(Negate(x))) : x; }

Expr FloorDiv(Expr a, Expr b) {
  if (IsReal(a.dtype())) return Floor(a / b);
  const Expr quotient = a / b;
  const Expr rest = a - quotient * b;
  return quotient - Cast(Sign(rest) * Sign(b) < 0, a.dtype());
}

Expr FloorMod(Expr a, Expr b) {
  const Expr rest = TruncatedMod(a, b);
  return Select(Sign(rest) * Sign(b) < 0, rest + b, rest);
}

Expr TruncatedMod(Expr a, Expr b) {
  if (!IsReal(a.dtype())) return a - a / b * b;
  a = OnlyFloat32(a);
  const Expr defined = Min(Abs(a) < kInfinity, 0 < Abs(b));
  const Expr divides = Min(defined, Abs(b) < kInfinity);
  const Expr size = RemainderOfMagnitudes(Select(divides, a, a.Constant(0)), Select(divides, b, b.Constant(1)));
  return Select(divides, Select(Bits(a) < 0, Negate(size), size), Select(defined, a, a.Constant(kNan)));
}

Expr IsNan(Expr x) { return Not(Equal(x, x)); }
Expr MinOrNan(Expr a, Expr b) { return IsReal(a.dtype()) ? KeepNan(a, Min(a, b)) : Min(a, b); }
Expr MaxOrNan(Expr a, Expr b) { return IsReal(a.dtype()) ? KeepNan(a, Max(a, b)) : Max(a, b); }
Expr LessOrEqual(Expr a, Expr b) { return Max(a < b, Equal(a, b)); }

Expr Sqrt(Expr x) {
  return IsReal(x.dtype()) ? x.Then(Opcode::kSqrt, x.dtype()) : Cast(Sqrt(Cast(x, DType::kFloat64)), x.dtype());
}

Expr HardSwish(Expr x) { return x * Clamped(x + 3, 0, 6) * (1.0 / 6); }
Expr LeakyRelu(Expr x, Expr slope) { return Select(x < 0, x * slope, x); }

}  // namespace hone
