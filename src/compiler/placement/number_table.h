// Writes the steps by which a run works out a routine's numbers; see runtime/numbers.h.
#pragma once

#include <map>

#include "src/model/graph/size_folder.h"
#include "src/runtime/numbers.h"

namespace hone {

// Known numbers fold, and equal steps are written once.
class NumberTable {
 public:
  using Number = runtime::Number;

  NumberTable();
  NumberTable(const NumberTable&) = delete;
  NumberTable& operator=(const NumberTable&) = delete;

  Number Of(const Size& size) { return of_size_(size); }
  Number Add(Number a, Number b) { return a == 0 || b == 0 ? a + b : Step(runtime::Step::kAdd, a, b); }
  Number Multiply(Number a, Number b) { return a == 1 ? b : b == 1 ? a : Step(runtime::Step::kMultiply, a, b); }
  Number Max(Number a, Number b) { return a == b ? a : Step(runtime::Step::kMax, a, b); }
  Number RoundUp(Number a, int64_t multiple) {
    return Multiply(Step(runtime::Step::kDivide, Add(a, multiple - 1), multiple), multiple);
  }

  const std::vector<runtime::Step>& steps() const { return steps_; }

 private:
  Number Step(runtime::Step::Kind kind, Number a, Number b);

  SizeFolder<Number> of_size_;
  std::vector<runtime::Step> steps_;
  std::map<std::tuple<runtime::Step::Kind, Number, Number>, Number> known_;
};

}  // namespace hone
