#include "src/compiler/placement/number_table.h"

namespace hone {

static_assert(kMaxOpenAxes == runtime::kMaxAxes);

NumberTable::NumberTable(std::vector<SizeRange> bounds) : ranges_(std::move(bounds)) {
  ranges_.resize(runtime::kMaxAxes);
}

NumberTable::Number NumberTable::Subtract(Number a, Number b) {
  return a == b ? 0 : b == 0 ? a : Step(runtime::Step::kSubtract, a, b);
}

NumberTable::Number NumberTable::Multiply(Number a, Number b) {
  return a == 1 ? b : b == 1 ? a : Step(runtime::Step::kMultiply, a, b);
}

// What is subtracted comes last, so that no value on the way is negative.
NumberTable::Number NumberTable::Of(const Size& size) {
  Number plus = std::max<int64_t>(size.constant(), 0);
  Number minus = std::max<int64_t>(-size.constant(), 0);
  for (const Size::Term& term : size.terms()) {
    Number product = 1;
    for (int axis = 0; axis < kMaxOpenAxes; ++axis) {
      for (int power = 0; power < term.powers[axis]; ++power) product = Multiply(product, ~Number{axis});
    }
    Number& side = term.factor > 0 ? plus : minus;
    side = Add(side, Multiply(product, std::abs(term.factor)));
  }
  return Subtract(plus, minus);
}

NumberTable::Number NumberTable::Step(runtime::Step::Kind kind, Number a, Number b) {
  const SizeRange left = RangeOf(a);
  SizeRange right = RangeOf(b);
  if (kind == runtime::Step::kSubtract) std::swap(right.least, right.most);
  const SizeRange range = {std::max<int64_t>(runtime::Apply(kind, left.least, right.least), 0),
                           runtime::Apply(kind, left.most, right.most)};
  HONE_CHECK(range.most >= 0);
  if (range.is_single()) return range.least;
  const auto [entry, is_new] = known_.try_emplace({kind, a, b}, ~std::ssize(ranges_));
  if (is_new) {
    steps_.push_back({kind, a, b});
    ranges_.push_back(range);
  }
  return entry->second;
}

}  // namespace hone
