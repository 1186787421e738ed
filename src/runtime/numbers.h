// The numbers in a built model's tables that depend on the sizes of its open axes. A run works them out first.
#pragma once

#include <stdint.h>

namespace hone::runtime {

// The values of a run lie on the stack, in this order:
//
//   | the caller's sizes | sizes that kernels define | the result of each step |
//   0                    kMaxAxes                    kMaxSymbols               kMaxValues
inline constexpr int kMaxAxes = 32;
inline constexpr int kMaxSymbols = kMaxAxes + 64;
inline constexpr int kMaxValues = 4096;

// What a step gives if it overflows, or if an operand has. It fails every check.
inline constexpr int64_t kOverflow = INT64_MAX;

// From 0 up, it is itself. Below, ~number is the place of a value.
using Number = int64_t;

struct Step {
  // NOLINTNEXTLINE(performance-enum-size): a table's rows have no padding.
  enum Kind : int64_t { kAdd, kSubtract, kMultiply, kDivide, kMin, kMax };
  Kind kind;
  Number a;
  Number b;
};

// A quotient is rounded down, and is 0 if the divisor is.
inline int64_t Apply(Step::Kind kind, int64_t a, int64_t b) {
  if (a == kOverflow || b == kOverflow) return kOverflow;
  int64_t result = 0;
  switch (kind) {
    case Step::kAdd: return __builtin_add_overflow(a, b, &result) ? kOverflow : result;
    case Step::kSubtract: return __builtin_sub_overflow(a, b, &result) ? kOverflow : result;
    case Step::kMultiply: return __builtin_mul_overflow(a, b, &result) ? kOverflow : result;
    case Step::kDivide:
      if (b == -1) return __builtin_sub_overflow(0, a, &result) ? kOverflow : result;
      return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case Step::kMin: return a < b ? a : b;
    default: return a < b ? b : a;
  }
}

class Values {
 public:
  // `storage` has room for kMaxSymbols + step_count values. `symbols` are the first, and the other symbols start as 0.
  Values(int64_t* storage, const int64_t* symbols, int64_t symbol_count, const Step* steps, int64_t step_count)
      : steps_(steps), step_count_(step_count), values_(storage) {
    for (int i = 0; i < kMaxSymbols; ++i) values_[i] = i < symbol_count ? symbols[i] : 0;
    TakeSteps();
  }

  // Sets the first `count` of the sizes that kernels define.
  void Define(const int64_t* defined, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values_[kMaxAxes + i] = defined[i];
    if (count > 0) TakeSteps();
  }

  int64_t Of(Number number) const { return number >= 0 ? number : values_[~number]; }
  const int64_t* symbols() const { return values_; }

 private:
  void TakeSteps() {
    for (int64_t i = 0; i < step_count_; ++i)
      values_[kMaxSymbols + i] = Apply(steps_[i].kind, Of(steps_[i].a), Of(steps_[i].b));
  }

  const Step* steps_;
  int64_t step_count_;
  int64_t* values_;
};

}  // namespace hone::runtime
