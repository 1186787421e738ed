// The functions of functions.h that are series.
#include <cmath>
#include <numbers>
#include <span>

#include "src/model/graph/float_bits.h"
#include "src/model/graph/functions.h"

namespace hone {
namespace {

// What Exp and Log need to know of float32 and of float64.
struct Precision {
  int fraction_bits;
  int exponent_bias;
  // ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
  double ln2_high;
  double ln2_low;
  // Beyond these, the result is 0 and infinite.
  double lowest_power;
  double highest_power;
  int exp_terms;
  int log_terms;

  double exponent_step() const { return std::ldexp(1, fraction_bits); }
};

Precision PrecisionOf(Expr x) {
  constexpr double kShortLn2 = 355.0 / 512;
  if (IsFloat(x.dtype())) return {23, 127, kShortLn2, std::numbers::ln2 - kShortLn2, -105, 89, 8, 5};
  return {52, 1023, kShortLn2, static_cast<double>(std::numbers::ln2_v<long double> - kShortLn2), -746, 710, 13, 11};
}

Expr InFloat32(Expr (*function)(Expr), Expr integer) {
  return Cast(function(Cast(integer, DType::kFloat32)), integer.dtype());
}

// The sum of coefficient(k) * x^k for k below `terms`.
template <typename Coefficient>
Expr Series(Expr x, int terms, Coefficient coefficient) {
  Expr sum = x.Constant(coefficient(terms - 1));
  for (int k = terms - 2; k >= 0; --k) sum = sum * x + coefficient(k);
  return sum;
}

double Factorial(int n) {
  double product = 1;
  for (int k = 2; k <= n; ++k) product *= k;
  return product;
}

// exp(x) - 1 without cancellation, for |x| up to about 0.5.
Expr SmallExpMinusOne(Expr x) {
  return x * Series(x, PrecisionOf(x).exp_terms, [](int k) { return 1 / Factorial(k + 1); });
}

// x = n ln 2 + r in float32, so exp(x) = 2^n exp(r).
struct Reduced {
  Expr exp_of_rest;
  Expr exponent_bits;  // Its low 9 bits are n + bias.
};

// Adding 1.5 * 2^23 rounds to a whole n, and leaves it in the low bits. REQUIRES: x is NaN, or within 110 of 0.
Reduced Reduce(Expr x, int bias) {
  // Fitted to (exp(r) - 1) / r, for the least relative error.
  static constexpr std::array kTerms = {0.999999946, 0.499993764, 0.16666935, 0.0418751977, 0.00833333605};
  const Precision p = PrecisionOf(x);
  const double rounder = 0x1.8p23 + bias;
  const Expr rounded = x * std::numbers::log2e + rounder;
  const Expr n = rounded - rounder;
  const Expr r = x - n * p.ln2_high - n * p.ln2_low;
  return {r * Series(r, kTerms.size(), [](int k) { return kTerms[k]; }) + 1, Bits(rounded)};
}

// The float32 whose exponent field has the low bits.
Expr PowerOfTwo(Expr exponent_bits) { return FromBits(exponent_bits * 0x1p23); }

// REQUIRES: x is NaN or from -87 to 89. It is infinite from 88.4 on.
Expr ModestExp(Expr x) {
  const Reduced reduced = Reduce(x, PrecisionOf(x).exponent_bias);
  return reduced.exp_of_rest * PowerOfTwo(reduced.exponent_bits);
}

// 2^n is applied in halves, so that overflow and underflow come naturally.
Expr ExpOfFloat32(Expr x) {
  const Precision p = PrecisionOf(x);
  const Reduced reduced = Reduce(ClampedKeepingNan(x, p.lowest_power, p.highest_power), 2 * p.exponent_bias);
  const Expr half = reduced.exponent_bits >> 1;
  // Reaching 0 by underflow would be slow.
  const Expr last_factor = Select(p.lowest_power < x, PowerOfTwo(reduced.exponent_bits - half), x.Constant(0));
  return reduced.exp_of_rest * PowerOfTwo(half) * last_factor;
}

Expr ExpMinusOne(Expr x) { return Select(Abs(x) < 0.5, SmallExpMinusOne(x), Exp(x) - 1); }

// x * above(x^2) / below(x^2). The polynomials are fitted for the least relative error up to `end`, where the result
// rounds to 1.
Expr OddRatioUpToOne(Expr x, double end, std::span<const double> above, std::span<const double> below) {
  const Expr bounded = ClampedKeepingNan(OnlyFloat32(x), -end, end);
  const Expr square = bounded * bounded;
  const auto polynomial = [&](std::span<const double> terms) {
    return Series(square, static_cast<int>(terms.size()), [&](int k) { return terms[k]; });
  };
  const Expr numerator = bounded * polynomial(above);
  return ClampedKeepingNan(numerator / polynomial(below), -1, 1);
}

// A positive, finite x is 2^exponent * near_one, where `near_one` lies within a factor of sqrt(2) of 1.
struct Factors {
  Expr exponent;
  Expr near_one;
};

Factors Factor(Expr x) {
  const Precision p = PrecisionOf(x);
  const Expr subnormal = x < std::ldexp(1, 1 - p.exponent_bias);
  const Expr bits = Bits(Select(subnormal, x * (2 * p.exponent_step()), x));
  const Expr n = (bits - Bits(x.Constant(std::numbers::sqrt2 / 2))) >> p.fraction_bits;
  return {Cast(Cast(n, DType::kInt32), x.dtype()) - Cast(subnormal, x.dtype()) * (p.fraction_bits + 1),
          FromBits(bits - n * p.exponent_step())};
}

// 2^(y log2(x)) for float32 values, of which x is not negative. The series are in float64, and just long enough for a
// power that float32 holds to come out exactly.
Expr PowerOfFloat32(Expr x, Expr y) {
  constexpr double kRounder = 0x1.8p52 + 1023;
  constexpr double kBeyondFloat32 = 200;
  const auto wide = [](Expr value) { return Cast(value, DType::kFloat64); };
  const auto [exponent, near_one] = Factor(x);
  const Expr whole_part = Select(Equal(x, 0), x.Constant(-kInfinity), Select(x < kInfinity, exponent, x));
  const Expr m = wide(near_one);
  const Expr s = (m - 1) / (m + 1);
  const Expr fraction = s * Series(s * s, 7, [](int k) { return 2 * std::numbers::log2e / (2 * k + 1); });
  const Expr power = ClampedKeepingNan((fraction + wide(whole_part)) * wide(y), -kBeyondFloat32, kBeyondFloat32);
  const Expr rounded = power + kRounder;
  const Expr rest = (power - (rounded - kRounder)) * std::numbers::ln2;
  const Expr grown = Series(rest, 10, [](int k) { return 1 / Factorial(k); });
  return Cast(grown * FromBits(Bits(rounded) * 0x1p52), DType::kFloat32);
}

Expr WholePower(Expr base, Expr exponent) {
  Expr result = base.Constant(1);
  Expr square = base;
  for (int bit = 0; bit < 6; ++bit) {  // Any base but 0, 1 and -1 overflows beyond six bits.
    result = Select(Equal(exponent & (1 << bit), 0), result, result * square);
    square = square * square;
  }
  const Expr unit = Select(Equal(exponent & 1, 0), Abs(base), base);
  const Expr in_range = Equal(exponent, Clamped(exponent, 0, 63));
  return Select(in_range, result, Select(Equal(Abs(base), 1), unit, base.Constant(0)));
}

// x / (2 pi), less a whole number, in float64. Each piece of 1 / (2 pi) has 28 bits, so its product with a float32 is
// exact, and so is dropping that product's whole part. Together they reach 64 bits past the largest float32.
Expr Turns(Expr x) {
  static constexpr std::array kPieces = {0x28BE60D, 0xB939105, 0x4A7F09D, 0x5F47D4D, 0x377036D, 0x8A5664F, 0x10E4107};
  const Expr wide = Cast(OnlyFloat32(x), DType::kFloat64);
  Expr sum = wide.Constant(0);
  for (int i = 0; i < std::ssize(kPieces); ++i) {
    const Expr product = wide * std::ldexp(kPieces[i], -28 * (i + 1));
    sum = sum + (product - Round(product));
  }
  return sum;
}

Expr SineOfTurns(Expr turns) {
  const Expr within_half = turns - Round(turns);
  const Expr within_quarter = Max(-0.5 - within_half, Min(0.5 - within_half, within_half));
  const Expr angle = within_quarter * (2 * std::numbers::pi);
  const auto coefficient = [](int k) { return (k % 2 == 0 ? 1 : -1) / Factorial(2 * k + 1); };
  return Cast(angle * Series(angle * angle, 7, coefficient), DType::kFloat32);
}

}  // namespace

// float64 takes the same steps as float32, with more terms.
Expr Exp(Expr x) {
  if (!IsReal(x.dtype())) return InFloat32(Exp, x);
  if (IsFloat(x.dtype())) return ExpOfFloat32(x);
  const Precision p = PrecisionOf(x);
  const Expr bounded = Clamped(x, p.lowest_power, p.highest_power);
  const Expr n = Cast(bounded * std::numbers::log2e, DType::kFloat32).Then(Opcode::kRoundToInt, DType::kInt32);
  const Expr real_n = Cast(n, x.dtype());
  const Expr r = bounded - real_n * p.ln2_high - real_n * p.ln2_low;
  const auto power_of_two = [&](Expr exponent) {
    return FromBits(Cast(exponent + p.exponent_bias, BitsOf(x.dtype())) * p.exponent_step());
  };
  const Expr half = n >> 1;
  const Expr last_factor = Select(p.lowest_power < x, power_of_two(n - half), x.Constant(0));
  return KeepNan(x, (SmallExpMinusOne(r) + 1) * power_of_two(half) * last_factor);
}

Expr ExpUpToOne(Expr x) {
  constexpr double kLowestPower = -80;
  if (!IsFloat(x.dtype())) return Exp(x);
  const Expr power = ModestExp(Max(kLowestPower, x));
  return Select(x < kLowestPower, x.Constant(0), power);
}

// x = 2^n m, and log(m) = 2 atanh((m - 1) / (m + 1)).
Expr Log(Expr x) {
  if (!IsReal(x.dtype())) return InFloat32(Log, x);
  const Precision p = PrecisionOf(x);
  const auto [exponent, m] = Factor(x);
  const Expr s = (m - 1) / (m + 1);
  const Expr near_one = s * Series(s * s, p.log_terms, [](int k) { return 2.0 / (2 * k + 1); });
  const Expr finite = near_one + exponent * p.ln2_low + exponent * p.ln2_high;
  const Expr not_positive = Select(Equal(x, 0), x.Constant(-kInfinity), x.Constant(kNan));
  return Select(0 < x, Select(x < kInfinity, finite, x), not_positive);
}

Expr Erf(Expr x) {
  static constexpr std::array kAbove = {1.12837915,    0.19040786,     0.0527487537,
                                        0.00376563838, 0.000284876685, 2.04998935e-06};
  static constexpr std::array kBelow = {1.0, 0.502077313, 0.114109549, 0.0149692597, 0.00116252882, 3.80903872e-05};
  return IsReal(x.dtype()) ? OddRatioUpToOne(x, /*end=*/3.92, kAbove, kBelow) : InFloat32(Erf, x);
}

Expr Tanh(Expr x) {
  static constexpr std::array kAbove = {1.0, 0.133839801, 0.00349899614, 2.06612658e-05, 1.34198261e-08};
  static constexpr std::array kBelow = {1.0, 0.46717301, 0.0258902069, 0.000329103874, 7.80473101e-07};
  return IsReal(x.dtype()) ? OddRatioUpToOne(x, /*end=*/9, kAbove, kBelow) : InFloat32(Tanh, x);
}

Expr Sin(Expr x) { return IsReal(x.dtype()) ? SineOfTurns(Turns(x)) : InFloat32(Sin, x); }
Expr Cos(Expr x) { return IsReal(x.dtype()) ? SineOfTurns(Turns(x) + 0.25) : InFloat32(Cos, x); }

// The angle is counted from the nearest of 0, pi/4 and pi/2, so that the series needs to reach only tan(pi/8).
Expr Atan(Expr x) {
  if (!IsReal(x.dtype())) return InFloat32(Atan, x);
  const Expr size = Abs(x);
  const auto by_range = [&](Expr small, Expr middle, Expr large) {
    return Select(std::numbers::sqrt2 + 1 < size, large, Select(std::numbers::sqrt2 - 1 < size, middle, small));
  };
  const Expr z = by_range(size, size - 1, x.Constant(-1)) / by_range(x.Constant(1), size + 1, size);
  const Expr rest = z * Series(z * z, 9, [](int k) { return (k % 2 == 0 ? 1.0 : -1.0) / (2 * k + 1); });
  const Expr angle = rest + by_range(x.Constant(0), x.Constant(std::numbers::pi / 4), x.Constant(std::numbers::pi / 2));
  return Select(x < 0, Negate(angle), Select(Equal(x, 0), x, angle));
}

// Zeros count by their signs, and two infinities make a diagonal.
Expr Atan2(Expr y, Expr x) {
  const Expr slope = Select(Equal(Abs(y), Abs(x)), Select(Equal(y, 0), y.Constant(0), y.Constant(1)), Abs(y) / Abs(x));
  const Expr upper = Select(Bits(x) < 0, std::numbers::pi - Atan(slope), Atan(slope));
  return Select(Bits(y) < 0, Negate(upper), upper);
}

Expr Pow(Expr base, Expr exponent) {
  if (!IsReal(base.dtype()) && !IsReal(exponent.dtype())) return WholePower(base, Cast(exponent, base.dtype()));
  const bool in_float32 = IsFloat(base.dtype()) && IsFloat(exponent.dtype());
  const Expr x = in_float32 ? base : Cast(base, DType::kFloat64);
  const Expr y = in_float32 ? exponent : Cast(exponent, DType::kFloat64);
  const Expr usual = in_float32 ? PowerOfFloat32(Abs(x), y) : Exp(y * Log(Abs(x)));
  Expr magnitude = Select(Max(Equal(y, 0), Equal(Abs(x), 1)), x.Constant(1), usual);
  if (!IsFloat(base.dtype())) {  // No later rounding takes a whole result to its exact value.
    const Expr nearest = Round(magnitude);
    magnitude = Select(Abs(magnitude - nearest) < magnitude * 0x1p-46, nearest, magnitude);
  }
  const Expr whole = Equal(Round(y), y);
  const Expr odd = Min(whole, Not(Equal(Round(y * 0.5), y * 0.5)));
  const Expr has_no_root = Min(Min(x < 0, -kInfinity < x), Not(whole));
  const Expr result =
      Select(has_no_root, x.Constant(kNan), Select(Min(Bits(x) < 0, odd), Negate(magnitude), magnitude));
  if (IsReal(base.dtype())) return Cast(result, base.dtype());
  return Select(whole, WholePower(base, Cast(y, base.dtype())), Cast(result, base.dtype()));
}

Expr Pow(Expr base, double exponent) {
  if (exponent == 0.5) return Sqrt(base);
  if (exponent == -0.5 && IsReal(base.dtype())) return 1 / Sqrt(base);
  if (exponent == -1 && IsReal(base.dtype())) return 1 / base;
  if (exponent < 1 || exponent > 8 || exponent != std::floor(exponent))
    return Pow(base, base.Constant(exponent, IsFloat(base.dtype()) ? DType::kFloat32 : DType::kFloat64));
  Expr product = base;
  for (int k = 1; k < static_cast<int>(exponent); ++k) product = product * base;
  return product;
}

Expr Logistic(Expr x) {
  // Beyond these bounds the result is 1 and 0.
  return 1 / ((IsFloat(x.dtype()) ? ModestExp(ClampedKeepingNan(Negate(x), -30, 89)) : Exp(Negate(x))) + 1);
}

Expr LogOfOnePlus(Expr x) { return Select(x < 0x1p-8, x - x * x * (0.5 - x / 3), Log(x + 1)); }

Expr Softplus(Expr x) {
  x = OnlyFloat32(x);
  const Expr small = Exp(Negate(Abs(x)));
  return Max(x, 0) + LogOfOnePlus(small);
}

Expr Elu(Expr x, double alpha) { return Select(x < 0, ExpMinusOne(x) * alpha, x); }

Expr Gelu(Expr x, bool tanh_approximation) {
  constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (tanh_approximation) return x * Logistic((x + x * x * x * 0.044715) * (2 * kRootTwoOverPi));
  return x * 0.5 * (Erf(x * (std::numbers::sqrt2 / 2)) + 1);
}

}  // namespace hone
