// Works sizes out in any kind of number: integers, other sizes, code, or the nodes of a file.
#pragma once

#include <functional>
#include <map>

#include "src/model/graph/shape.h"
#include "src/model/graph/size.h"

namespace hone {

// Each size and each atom is worked out once, however often it is asked for.
template <typename Number>
class SizeFolder {
 public:
  struct Arithmetic {
    std::function<Number(int64_t)> constant;
    std::function<Number(const Size::Atom&)> symbol;
    std::function<Number(const Number&, const Number&)> add;
    std::function<Number(const Number&, const Number&)> multiply;
    // Of any other atom, from its operands.
    std::function<Number(const Size::Atom&, const Number&, const Number&)> apply;
  };

  explicit SizeFolder(Arithmetic arithmetic) : arithmetic_(std::move(arithmetic)) {}

  Number operator()(const Size& size) {
    if (size.known()) return arithmetic_.constant(size.constant());
    if (const auto found = sizes_.find(size); found != sizes_.end()) return found->second;
    Number sum = OfTerm(size.terms().front());
    for (const Size::Term& term : size.terms().subspan(1)) sum = arithmetic_.add(sum, OfTerm(term));
    if (size.constant() != 0) sum = arithmetic_.add(sum, arithmetic_.constant(size.constant()));
    return sizes_.emplace(size, sum).first->second;
  }

 private:
  Number OfTerm(const Size::Term& term) {
    Number product = OfAtom(term.atoms.front());
    for (const Size::Atom* atom : std::span(term.atoms).subspan(1))
      product = arithmetic_.multiply(product, OfAtom(atom));
    return term.factor == 1 ? product : arithmetic_.multiply(product, arithmetic_.constant(term.factor));
  }

  Number OfAtom(const Size::Atom* atom) {
    if (const auto found = atoms_.find(atom); found != atoms_.end()) return found->second;
    if (atom->kind == Size::Atom::kSymbol) return atoms_.emplace(atom, arithmetic_.symbol(*atom)).first->second;
    const Number a = (*this)(atom->a);
    const Number b = (*this)(atom->b);
    return atoms_.emplace(atom, arithmetic_.apply(*atom, a, b)).first->second;
  }

  Arithmetic arithmetic_;
  std::map<Size, Number, Size::Order> sizes_;
  std::map<const Size::Atom*, Number> atoms_;
};

// Puts sizes in the place of symbols, and simplifies.
using Substitution = SizeFolder<Size>;
// Symbols that are not among the keys stay.
Substitution Substituting(std::map<int, Size> by_number);
// `values` go by the numbers of the symbols, and those beyond them stay.
Substitution SubstitutingValues(const IntList& values);

}  // namespace hone
