// Writes the steps by which a run works out a routine's numbers; see runtime/numbers.h.
#pragma once

#include <map>

#include "src/model/graph/open_axes.h"
#include "src/runtime/numbers.h"

namespace hone {

// Known numbers fold, and equal steps are written once.
class NumberTable {
 public:
  using Number = runtime::Number;

  explicit NumberTable(std::vector<SizeRange> bounds);

  // REQUIRES: it is not negative for any size.
  Number Of(const Size& size);
  Number Add(Number a, Number b) { return a == 0 || b == 0 ? a + b : Step(runtime::Step::kAdd, a, b); }
  Number Subtract(Number a, Number b);
  Number Multiply(Number a, Number b);
  Number Min(Number a, Number b) { return Step(runtime::Step::kMin, a, b); }
  Number Max(Number a, Number b) { return a == 0 || b == 0 ? a + b : Step(runtime::Step::kMax, a, b); }
  Number Divide(Number a, int64_t divisor) { return divisor == 1 ? a : Step(runtime::Step::kDivide, a, divisor); }
  Number CeilDiv(Number a, int64_t divisor) { return Divide(Add(a, divisor - 1), divisor); }

  // A bound on its value, for any sizes.
  int64_t Most(Number number) const { return RangeOf(number).most; }
  const std::vector<runtime::Step>& steps() const { return steps_; }

 private:
  Number Step(runtime::Step::Kind kind, Number a, Number b);
  SizeRange RangeOf(Number number) const { return number >= 0 ? SizeRange{number, number} : ranges_[~number]; }

  std::vector<runtime::Step> steps_;
  std::vector<SizeRange> ranges_;  // Of each value.
  std::map<std::tuple<runtime::Step::Kind, Number, Number>, Number> known_;
};

}  // namespace hone
