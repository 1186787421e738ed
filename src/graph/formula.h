// Formulas: what an elementwise node computes for one element.
//
// Every step is an operation that IEEE 754 or two's complement defines to the bit, and no step calls libm. So the
// reference and the vector code give the same bytes on every CPU, and joining two formulas changes none.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "src/graph/tensor_type.h"

namespace hone {

enum class StepOp : uint8_t {
  kInput,       // The node's input number `immediate`.
  kConstant,    // `immediate`: an integer, or the bits of a float.
  kConvert,     // Integers wrap. A float is truncated, and must be in range. Never to bool.
  kRoundToInt,  // float32 to int32, ties to even; must be in range.
  kBitcast,     // Between float32 and int32.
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
};

struct Step {
  StepOp op = StepOp::kConstant;
  DType dtype = DType::kFloat32;
  std::array<int, 3> args = {-1, -1, -1};  // Earlier steps.
  int64_t immediate = 0;
  bool operator==(const Step&) const = default;
};

// The last step is the result.
using Formula = std::vector<Step>;

// A value in a formula that is being written. The operands of an operator have one type, which a plain number takes on.
class Expr {
 public:
  static Expr Input(Formula& formula, int index, DType dtype);

  DType dtype() const { return (*formula_)[step_].dtype; }
  Expr Constant(double value) const { return Constant(value, dtype()); }
  Expr Constant(double value, DType dtype) const;
  // Appends a step whose first argument is this value.
  Expr Then(StepOp op, DType dtype, const std::vector<Expr>& more = {}) const;
  // Appends a copy of `formula` that reads `inputs`. REQUIRES: `inputs` is not empty.
  static Expr Inline(const Formula& formula, const std::vector<Expr>& inputs);
  // The steps that this value needs, itself last.
  Formula Finish() const;

 private:
  Expr(Formula* formula, const Step& step);

  Formula* formula_;
  int step_;
};

#define HONE_BINARY_EXPR(name, op, result)                              \
  inline Expr name(Expr a, Expr b) { return a.Then(op, result, {b}); }  \
  inline Expr name(Expr a, double b) { return name(a, a.Constant(b)); } \
  inline Expr name(double a, Expr b) { return name(b.Constant(a), b); }
HONE_BINARY_EXPR(operator+, StepOp::kAdd, a.dtype())
HONE_BINARY_EXPR(operator-, StepOp::kSub, a.dtype())
HONE_BINARY_EXPR(operator*, StepOp::kMul, a.dtype())
HONE_BINARY_EXPR(operator/, StepOp::kDiv, a.dtype())
HONE_BINARY_EXPR(operator&, StepOp::kBitAnd, a.dtype())
HONE_BINARY_EXPR(operator>>, StepOp::kShiftRight, a.dtype())
HONE_BINARY_EXPR(Min, StepOp::kMin, a.dtype())
HONE_BINARY_EXPR(Max, StepOp::kMax, a.dtype())
HONE_BINARY_EXPR(operator<, StepOp::kLess, DType::kBool)
HONE_BINARY_EXPR(Equal, StepOp::kEqual, DType::kBool)
#undef HONE_BINARY_EXPR

inline Expr Select(Expr condition, Expr a, Expr b) { return condition.Then(StepOp::kSelect, a.dtype(), {a, b}); }
inline Expr Not(Expr x) { return Equal(x, 0); }
inline Expr Clamped(Expr x, double low, double high) { return Min(Max(x, low), high); }

// What `write` makes of inputs of these types.
Formula MakeFormula(const std::vector<DType>& inputs, const std::function<Expr(const std::vector<Expr>&)>& write);
Formula UnaryFormula(DType input, const std::function<Expr(Expr)>& write);

// Whether each step's arguments have the types that it needs.
absl::Status CheckFormula(const Formula& formula, const std::vector<DType>& inputs);

// Whether the formula is exactly `input 0 op input 1`.
bool IsBinary(const Formula& formula, StepOp op);

}  // namespace hone
