// Formulas: what an elementwise node computes for one element.
//
// Every operation is one that IEEE 754 or two's complement defines to the bit, and no operation calls libm. So the
// reference and the vector code give the same bytes on every CPU, and joining two formulas changes none.
#pragma once

#include <array>
#include <compare>
#include <functional>
#include <vector>

#include "src/model/graph/tensor_type.h"

namespace hone {

enum class Opcode : uint8_t {
  kInput,       // The node's input number `immediate`.
  kConstant,    // `immediate`: an integer, or the bits of a float.
  kConvert,     // Integers wrap. A float is truncated, and must be in range. Never to bool. float16 only to and from
                // float32.
  kRoundToInt,  // float32 to int32, ties to even; must be in range.
  kBitcast,     // Between types of one size.
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers truncate, and give 0 for a divisor of 0.
  kMin,  // a < b ? a : b, so b if either is NaN.
  kMax,  // a > b ? a : b.
  kBitAnd,
  kShiftRight,  // Arithmetic, by a count below the width.
  kSqrt,
  kLess,
  kEqual,
  kSelect,
  kRound,  // A float to a whole one, ties to even.
};

struct Operation {
  Opcode op = Opcode::kConstant;
  DType dtype = DType::kFloat32;
  std::array<int, 3> args = {-1, -1, -1};  // Earlier operations.
  int64_t immediate = 0;
  auto operator<=>(const Operation&) const = default;
};

// The integer type that is as wide as a floating-point type, and so holds its bits. Other types are their own.
DType BitsOf(DType dtype);

// The last operation is the result.
using Formula = std::vector<Operation>;

// A value in a formula that is being written. The operands of an operator have one type, which a plain number takes on.
class Expr {
 public:
  static Expr Input(Formula& formula, int index, DType dtype);

  DType dtype() const { return (*formula_)[operation_].dtype; }
  Expr Constant(double value) const { return Constant(value, dtype()); }
  Expr Constant(double value, DType dtype) const;
  // Appends an operation whose first argument is this value.
  Expr Then(Opcode op, DType dtype, const std::vector<Expr>& more = {}) const;
  // Appends a copy of `formula` that reads `inputs`. REQUIRES: `inputs` is not empty.
  static Expr Inline(const Formula& formula, const std::vector<Expr>& inputs);
  // The operations that this value needs, itself last.
  Formula Finish() const;

 private:
  Expr(Formula* formula, const Operation& operation);

  Formula* formula_;
  int operation_;
};

#define HONE_BINARY_EXPR(name, op, result)                              \
  inline Expr name(Expr a, Expr b) { return a.Then(op, result, {b}); }  \
  inline Expr name(Expr a, double b) { return name(a, a.Constant(b)); } \
  inline Expr name(double a, Expr b) { return name(b.Constant(a), b); }
HONE_BINARY_EXPR(operator+, Opcode::kAdd, a.dtype())
HONE_BINARY_EXPR(operator-, Opcode::kSub, a.dtype())
HONE_BINARY_EXPR(operator*, Opcode::kMul, a.dtype())
HONE_BINARY_EXPR(operator/, Opcode::kDiv, a.dtype())
HONE_BINARY_EXPR(operator&, Opcode::kBitAnd, a.dtype())
HONE_BINARY_EXPR(operator>>, Opcode::kShiftRight, a.dtype())
HONE_BINARY_EXPR(Min, Opcode::kMin, a.dtype())
HONE_BINARY_EXPR(Max, Opcode::kMax, a.dtype())
HONE_BINARY_EXPR(operator<, Opcode::kLess, DType::kBool)
HONE_BINARY_EXPR(Equal, Opcode::kEqual, DType::kBool)
#undef HONE_BINARY_EXPR

inline Expr Select(Expr condition, Expr a, Expr b) { return condition.Then(Opcode::kSelect, a.dtype(), {a, b}); }
inline Expr Not(Expr x) { return Equal(x, 0); }
// NaN gives `low`.
inline Expr Clamped(Expr x, double low, double high) { return Min(Max(x, low), high); }
inline Expr ClampedKeepingNan(Expr x, double low, double high) { return Min(high, Max(low, x)); }

// What `write` makes of inputs of these types.
Formula MakeFormula(const std::vector<DType>& inputs, const std::function<Expr(const std::vector<Expr>&)>& write);
Formula UnaryFormula(DType input, const std::function<Expr(Expr)>& write);

// Whether each operation's arguments have the types that it needs.
absl::Status CheckFormula(const Formula& formula, const std::vector<DType>& inputs);

// Whether the formula is exactly `input 0 op input 1`.
bool IsBinary(const Formula& formula, Opcode op);

}  // namespace hone
