// The numbers in a built model's tables that depend on the sizes of its open axes. A run works them out first.
#pragma once

#include <stdint.h>

namespace hone::runtime {

inline constexpr int kMaxAxes = 8;
// They lie on the stack.
inline constexpr int kMaxValues = 1024;

// From 0 up, it is itself. Below, ~number is the place of a value: first the sizes, and then each step's result.
using Number = int64_t;

struct Step {
  // NOLINTNEXTLINE(performance-enum-size): a table's rows have no padding.
  enum Kind : int64_t { kAdd, kSubtract, kMultiply, kDivide, kMin, kMax };
  Kind kind;
  Number a;
  Number b;
};

inline int64_t Apply(Step::Kind kind, int64_t a, int64_t b) {
  switch (kind) {
    case Step::kAdd: return a + b;
    case Step::kSubtract: return a - b;
    case Step::kMultiply: return a * b;
    case Step::kDivide: return a / b;
    case Step::kMin: return a < b ? a : b;
    default: return a < b ? b : a;
  }
}

class Values {
 public:
  Values(const int64_t* sizes, int64_t axis_count, const Step* steps, int64_t step_count) {
    for (int axis = 0; axis < kMaxAxes; ++axis) values_[axis] = axis < axis_count ? sizes[axis] : 0;
    for (int64_t i = 0; i < step_count; ++i)
      values_[kMaxAxes + i] = Apply(steps[i].kind, Of(steps[i].a), Of(steps[i].b));
  }

  int64_t Of(Number number) const { return number >= 0 ? number : values_[~number]; }
  const int64_t* sizes() const { return values_; }

 private:
  int64_t values_[kMaxValues];
};

}  // namespace hone::runtime
