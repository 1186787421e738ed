#include "src/model/graph/size_folder.h"

namespace hone {
namespace {

Substitution SubstitutingBy(std::function<Size(const Size::Atom&)> symbol) {
  const auto apply = [](const Size::Atom& atom, const Size& a, const Size& b) {
    if (a == atom.a && b == atom.b) return Size::Of(atom);
    if (atom.kind == Size::Atom::kQuotient) return FloorDivide(a, b);
    return atom.kind == Size::Atom::kMin ? Lesser(a, b) : Greater(a, b);
  };
  return Substitution({.constant = [](int64_t value) { return Size(value); },
                       .symbol = std::move(symbol),
                       .add = std::plus(),
                       .multiply = std::multiplies(),
                       .apply = apply});
}

}  // namespace

Substitution Substituting(std::map<int, Size> by_number) {
  return SubstitutingBy([by_number = std::move(by_number)](const Size::Atom& symbol) {
    const auto found = by_number.find(symbol.number);
    return found == by_number.end() ? Size::Of(symbol) : found->second;
  });
}

Substitution SubstitutingValues(const IntList& values) {
  return SubstitutingBy([values](const Size::Atom& symbol) {
    return symbol.number < std::ssize(values) ? Size(values[symbol.number]) : Size::Of(symbol);
  });
}

}  // namespace hone
