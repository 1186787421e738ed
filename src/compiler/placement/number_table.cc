#include "src/compiler/placement/number_table.h"

namespace hone {

static_assert(kMaxOpenAxes == runtime::kMaxAxes && kMaxSymbols == runtime::kMaxSymbols);
static_assert(kUnbounded == runtime::kOverflow);

NumberTable::NumberTable()
    : of_size_({
          // A negative Number names a value, so a negative constant takes a step.
          .constant =
              [this](int64_t value) {
                return value >= 0 ? value : Step(runtime::Step::kSubtract, 0, -std::max(value, -kUnbounded));
              },
          .symbol = [](const Size::Atom& symbol) { return ~Number{symbol.number}; },
          .add = [this](Number a, Number b) { return Add(a, b); },
          .multiply = [this](Number a, Number b) { return Multiply(a, b); },
          .apply =
              [this](const Size::Atom& atom, Number a, Number b) {
                if (atom.kind == Size::Atom::kQuotient) return Step(runtime::Step::kDivide, a, b);
                return Step(atom.kind == Size::Atom::kMin ? runtime::Step::kMin : runtime::Step::kMax, a, b);
              },
      }) {}

NumberTable::Number NumberTable::Step(runtime::Step::Kind kind, Number a, Number b) {
  if (a >= 0 && b >= 0 && runtime::Apply(kind, a, b) >= 0) return runtime::Apply(kind, a, b);
  const auto [entry, is_new] = known_.try_emplace({kind, a, b}, ~(runtime::kMaxSymbols + std::ssize(steps_)));
  if (is_new) steps_.push_back({kind, a, b});
  return entry->second;
}

}  // namespace hone
