// What the formulas of functions.h share.
#pragma once

#include <limits>

#include "src/model/graph/formula.h"

namespace hone {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline Expr Bits(Expr x) { return x.Then(Opcode::kBitcast, BitsOf(x.dtype())); }
inline Expr FromBits(Expr bits) {
  return bits.Then(Opcode::kBitcast, bits.dtype() == DType::kInt64 ? DType::kFloat64 : DType::kFloat32);
}
inline Expr KeepNan(Expr x, Expr result) { return Select(Equal(x, x), result, x); }

// For a function that is no more exact than float32. On float64, CheckFormula refuses the cast of the bits.
inline Expr OnlyFloat32(Expr x) { return x.dtype() == DType::kFloat64 ? x.Then(Opcode::kBitcast, DType::kFloat32) : x; }

}  // namespace hone
