#include "src/model/structure/sizes.h"

#include "absl/strings/str_cat.h"

namespace hone::structure {
namespace {

constexpr int64_t kMostComplexity = 1 << 12;

}  // namespace

v1::SizeRange WriteRange(const SizeRange& range) {
  v1::SizeRange written;
  written.set_least(range.least);
  written.set_most(range.most);
  return written;
}

v1::Size SizeWriter::Write(const Size& size) {
  v1::Size written;
  written.set_constant(size.constant());
  for (const Size::Term& term : size.terms()) {
    v1::Size::Term& entry = *written.add_terms();
    entry.set_factor(term.factor);
    for (const Size::Atom* atom : term.atoms) entry.add_atoms(PlaceOf(atom));
  }
  return written;
}

int32_t SizeWriter::PlaceOf(const Size::Atom* atom) {
  if (const auto found = places_.find(atom); found != places_.end()) return found->second;
  v1::SizeAtom written;
  written.set_kind(static_cast<v1::SizeAtom::Kind>(atom->kind));
  if (atom->kind == Size::Atom::kSymbol) {
    written.set_number(atom->number);
    *written.mutable_range() = WriteRange(atom->range);
  } else {
    *written.mutable_a() = Write(atom->a);
    *written.mutable_b() = Write(atom->b);
  }
  *graph_.add_atoms() = written;
  return places_[atom] = graph_.atoms_size() - 1;
}

std::optional<Size> SizeReader::AddAtom(const v1::SizeAtom& written) {
  const std::optional<Size> a = Read(written.a());
  const std::optional<Size> b = Read(written.b());
  const SizeRange range = ReadRange(written.range());
  if (!a || !b || written.number() < 0 || written.number() >= kMaxSymbols || range.least > range.most ||
      range.least < -kUnbounded)
    return std::nullopt;
  switch (written.kind()) {
    case v1::SizeAtom::SYMBOL:
      return atoms_.emplace_back(Size::Symbol(written.number(), range, absl::StrCat("size", written.number())));
    case v1::SizeAtom::QUOTIENT: return atoms_.emplace_back(FloorDivide(*a, *b));
    case v1::SizeAtom::MIN: return atoms_.emplace_back(Lesser(*a, *b));
    case v1::SizeAtom::MAX: return atoms_.emplace_back(Greater(*a, *b));
    default: return std::nullopt;
  }
}

std::optional<Size> SizeReader::Read(const v1::Size& written) const {
  Size sum = written.constant();
  for (const v1::Size::Term& term : written.terms()) {
    Size product = std::max(term.factor(), -kUnbounded);
    for (const int32_t atom : term.atoms()) {
      if (atom < 0 || atom >= std::ssize(atoms_)) return std::nullopt;
      if (std::ssize(product.terms()) * atoms_[atom].complexity() + product.complexity() > kMostComplexity)
        return std::nullopt;
      product *= atoms_[atom];
    }
    sum += product;
    if (sum.complexity() > kMostComplexity) return std::nullopt;
  }
  return sum;
}

}  // namespace hone::structure
