#include "src/model/graph/size.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"

namespace hone {

Size Size::OfAxis(int axis) {
  HONE_CHECK(axis >= 0 && axis < kMaxOpenAxes);
  Term term = {.factor = 1};
  term.powers[axis] = 1;
  Size size;
  size.AddTerm(term);
  return size;
}

bool Size::DependsOn(int axis) const {
  return std::ranges::any_of(terms_, [&](const Term& term) { return term.powers[axis] > 0; });
}

int64_t Size::CommonFactor() const {
  int64_t common = std::abs(constant_);
  for (const Term& term : terms_) common = std::gcd(common, term.factor);
  return common;
}

std::optional<Size> Size::DividedBy(int64_t divisor) const {
  if (CommonFactor() % divisor != 0) return std::nullopt;
  Size quotient = *this;
  quotient.constant_ /= divisor;
  for (Term& term : quotient.terms_) term.factor /= divisor;
  return quotient;
}

void Size::AddTerm(const Term& term) {
  const auto place = std::ranges::lower_bound(terms_, term.powers, {}, &Term::powers);
  if (place == terms_.end() || place->powers != term.powers) {
    if (term.factor != 0) terms_.insert(place, term);
    return;
  }
  place->factor += term.factor;
  if (place->factor == 0) terms_.erase(place);
}

Size Size::Plus(const Size& other) const {
  Size sum = *this;
  sum.constant_ += other.constant_;
  for (const Term& term : other.terms_) sum.AddTerm(term);
  return sum;
}

Size Size::Times(const Size& other) const {
  Size product = constant_ * other.constant_;
  for (const Term& theirs : other.terms_) product.AddTerm({theirs.powers, theirs.factor * constant_});
  for (const Term& own : terms_) {
    product.AddTerm({own.powers, own.factor * other.constant_});
    for (Term term : other.terms_) {
      std::ranges::transform(term.powers, own.powers, term.powers.begin(), std::plus<>());
      term.factor *= own.factor;
      product.AddTerm(term);
    }
  }
  return product;
}

Shape ValuesAt(const SizeList& list, const IntList& sizes) {
  Shape values(list.size());
  std::ranges::transform(list, values.begin(), [&](const Size& size) { return size.At(sizes); });
  return values;
}

bool AreKnown(const SizeList& list) { return std::ranges::all_of(list, &Size::known); }

Size ProductOf(const SizeList& shape, int64_t first, int64_t last) {
  Size product = 1;
  for (int64_t axis = first; axis < std::min(last, std::ssize(shape)); ++axis) product = product * shape[axis];
  return product;
}

SizeList StridesOf(const SizeList& shape) {
  SizeList strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 2; axis >= 0; --axis) strides[axis] = strides[axis + 1] * shape[axis + 1];
  return strides;
}

SizeList PermutedSizes(const SizeList& values, const Shape& permutation) {
  SizeList result(permutation.size());
  std::ranges::transform(permutation, result.begin(), [&](int64_t axis) { return values[axis]; });
  return result;
}

SizeList BroadcastStridesOf(const SizeList& shape, SizeList strides, size_t rank) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

std::string ToString(const Size& size, const std::vector<std::string>& names) {
  std::string text;
  const auto add = [&](int64_t factor, std::vector<std::string> words) {
    if (std::abs(factor) != 1 || words.empty()) words.insert(words.begin(), absl::StrCat(std::abs(factor)));
    const char* plus = text.empty() ? "" : "+";
    absl::StrAppend(&text, factor < 0 ? "-" : plus, absl::StrJoin(words, "*"));
  };
  for (auto term = size.terms().rbegin(); term != size.terms().rend(); ++term) {
    std::vector<std::string> words;
    for (size_t axis = 0; axis < term->powers.size(); ++axis)
      words.insert(words.end(), term->powers[axis], axis < names.size() ? names[axis] : absl::StrCat("#", axis));
    add(term->factor, words);
  }
  if (size.constant() != 0 || text.empty()) add(size.constant(), {});
  return text;
}

std::string ToText(const SizeList& shape, const std::vector<std::string>& names) {
  if (AreKnown(shape)) return ToString(ValuesAt(shape, {}));
  return absl::StrJoin(shape, " x ", [&](std::string* out, const Size& size) { *out += ToString(size, names); });
}

}  // namespace hone
