// Mathematical functions written as formulas. The transcendental ones are good to a few units in the last place.
#pragma once

#include "src/model/graph/formula.h"

namespace hone {

// As C converts, except that a float saturates to int32 or int64 first, and NaN gives 0.
Expr Cast(Expr x, DType dtype);
// To the nearest float32 that bfloat16 holds.
Expr RoundToBFloat16(Expr x);

Expr Abs(Expr x);
Expr Negate(Expr x);
Expr Sign(Expr x);
Expr Round(Expr x);  // Ties to even.
Expr Floor(Expr x);
Expr Ceil(Expr x);
Expr FloorDiv(Expr a, Expr b);
// Exact, and not defined on float64.
Expr FloorMod(Expr a, Expr b);      // Has the sign of b.
Expr TruncatedMod(Expr a, Expr b);  // Has the sign of a.
Expr IsNan(Expr x);
// NaN if either is.
Expr MinOrNan(Expr a, Expr b);
Expr MaxOrNan(Expr a, Expr b);
Expr LessOrEqual(Expr a, Expr b);

// The same results as the operations give, for CPUs that have no instruction for those.
Expr RoundByAdding(Expr x);
Expr WidenFloat16ByBits(Expr half);
Expr NarrowToFloat16ByBits(Expr x);

// For an integer, these compute in floating point and convert back.
Expr Sqrt(Expr x);
Expr Exp(Expr x);
Expr Log(Expr x);
// Likewise, but not defined on float64.
Expr Erf(Expr x);
Expr Tanh(Expr x);
Expr Sin(Expr x);
Expr Cos(Expr x);
Expr Atan(Expr x);
Expr Atan2(Expr y, Expr x);

// Through float64, so a power that float32 holds comes out exactly.
Expr Pow(Expr base, Expr exponent);
// Exact, and much cheaper, for small whole exponents and 0.5.
Expr Pow(Expr base, double exponent);

// Exp for x up to 0, as in a softmax, at half the cost. It is 0 below 2e-35, so that no later step meets a subnormal.
Expr ExpUpToOne(Expr x);
Expr Logistic(Expr x);
Expr LogOfOnePlus(Expr x);  // For x that is not negative.
Expr Softplus(Expr x);
Expr HardSwish(Expr x);
Expr LeakyRelu(Expr x, Expr slope);
Expr Elu(Expr x, double alpha);
Expr Gelu(Expr x, bool tanh_approximation);

}  // namespace hone
