// What can be proved of sizes, and the rules that simplify quotients, minima and maxima.
#include <algorithm>
#include <numeric>

#include "src/model/graph/size.h"
#include "src/model/graph/size_bounds.h"

namespace hone {
namespace {

using Term = Size::Term;

// Divisors up to this are joined and multiplied out without any danger of overflow.
constexpr int64_t kMostDivisor = 1 << 24;

Size AtomOf(Size::Atom::Kind kind, const Size& a, const Size& b) {
  return Size::Of({.kind = kind, .a = a, .b = b, .range = RangeOfAtom(kind, a.range(), b.range())});
}

// size = slope * atom + rest. The slope may hold the atom again.
struct Line {
  Size slope;
  Size rest;

  Line(const Size& size, const Size::Atom* atom) {
    std::vector<Term> with;
    std::vector<Term> without = {{size.constant(), {}}};
    for (Term term : size.terms()) {
      const auto found = std::ranges::find(term.atoms, atom);
      const bool has_atom = found != term.atoms.end();
      if (has_atom) term.atoms.erase(found);
      (has_atom ? with : without).push_back(std::move(term));
    }
    slope = Size::FromTerms(std::move(with));
    rest = Size::FromTerms(std::move(without));
  }

  Size At(const Size& value) const { return slope * value + rest; }
};

// Proves that a size is not negative. Where its range does not show that, an atom is replaced by what bounds it from
// the side that makes the size smaller, until the range does.
class Prover {
 public:
  bool IsNotNegative(const Size& size) {
    if (size.least() >= 0) return true;
    if (size.most() < 0 || size.complexity() > kMostComplexity || --steps_left_ < 0) return false;
    // The outermost atom goes first, since what it is made of may cancel against the others.
    const Size::Atom* atom = nullptr;
    const auto depth = [](const Size::Atom* x) { return x->a.complexity() + x->b.complexity(); };
    for (const Term& term : size.terms()) {
      for (const Size::Atom* candidate : term.atoms) {
        if (atom == nullptr || depth(candidate) > depth(atom)) atom = candidate;
      }
    }
    if (atom == nullptr) return false;
    const Line line(size, atom);
    const bool rises = line.slope.least() >= 0;
    if (!rises && line.slope.most() > 0) return false;
    if (HoldsForOperands(*atom, line, rises)) return true;
    const int64_t worst = rises ? atom->range.least : atom->range.most;
    return std::abs(worst) <= kMostEnd && IsNotNegative(line.At(worst));
  }

 private:
  static constexpr int64_t kMostComplexity = 400;
  static constexpr int64_t kMostEnd = INT32_MAX;

  bool HoldsForOperands(const Size::Atom& atom, const Line& line, bool rises) {
    if (atom.kind == Size::Atom::kSymbol) return false;
    if (atom.kind == Size::Atom::kQuotient) {
      if (!atom.b.known() || atom.b.constant() > kMostDivisor) return false;
      // a - (k - 1) <= k * floor(a / k) <= a. And a whole number is not negative if k times it is above -k.
      const int64_t k = atom.b.constant();
      return IsNotNegative(line.slope * (rises ? atom.a - (k - 1) : atom.a) + line.rest * k + (k - 1));
    }
    const bool needs_both = (atom.kind == Size::Atom::kMin) == rises;
    return needs_both ? IsNotNegative(line.At(atom.a)) && IsNotNegative(line.At(atom.b))
                      : IsNotNegative(line.At(atom.a)) || IsNotNegative(line.At(atom.b));
  }

  int steps_left_ = 64;
};

// floor((k * x + y) / k) = x + floor(y / k), so what the divisor divides comes out of the quotient.
Size DivideByNumber(const Size& a, int64_t divisor) {
  std::vector<Term> whole = {{FloorOfQuotient(a.constant(), divisor), {}}};
  std::vector<Term> rest;
  int64_t common = divisor;
  for (const Term& term : a.terms()) {
    const bool divides = term.factor % divisor == 0;
    (divides ? whole : rest).push_back({divides ? term.factor / divisor : term.factor, term.atoms});
    common = std::gcd(common, term.factor);
  }
  const Size outside = Size::FromTerms(std::move(whole));
  if (rest.empty()) return outside;

  // floor((c * x + r) / (c * k)) = floor((x + floor(r / c)) / k)
  const int64_t remainder = (a.constant() % divisor + (a.constant() % divisor < 0 ? divisor : 0)) / common;
  for (Term& term : rest) term.factor /= common;
  divisor /= common;
  // floor((floor(x / m) + r) / k) = floor((x + r * m) / (m * k))
  const Size::Atom* inner =
      rest.size() == 1 && rest[0].factor == 1 && rest[0].atoms.size() == 1 ? rest[0].atoms[0] : nullptr;
  if (inner != nullptr && inner->kind == Size::Atom::kQuotient && inner->b.known() &&
      SaturatedProduct(inner->b.constant(), divisor) <= kMostDivisor) {
    return outside + DivideByNumber(inner->a + inner->b * remainder, inner->b.constant() * divisor);
  }
  return outside + AtomOf(Size::Atom::kQuotient, Size::FromTerms(std::move(rest)) + remainder, divisor);
}

// Operands go in one order and without a common constant, so that equal minima are one atom.
Size Extreme(Size::Atom::Kind kind, Size a, Size b) {
  if (IsAtMost(a, b)) return kind == Size::Atom::kMin ? a : b;
  if (IsAtMost(b, a)) return kind == Size::Atom::kMin ? b : a;
  if (Size::Order()(a, b)) std::swap(a, b);
  return AtomOf(kind, a - a.constant(), b - a.constant()) + a.constant();
}

Term HighestTerm(const Size& size) { return size.known() ? Term{size.constant(), {}} : size.terms().front(); }

}  // namespace

bool IsAtMost(const Size& a, const Size& b) {
  if (a.known() && b.known()) return a.constant() <= b.constant();
  if (a.most() != kUnbounded && a.most() <= b.least()) return true;
  return Prover().IsNotNegative(b - a);
}

Size FloorDivide(const Size& a, const Size& divisor) {
  if (divisor == 0 || a == 0) return 0;
  if (divisor.known() && a.known()) return FloorOfQuotient(a.constant(), divisor.constant());
  if (divisor.most() < 0) return FloorDivide(-a, -divisor);
  if (divisor.known()) return DivideByNumber(a, divisor.constant());
  const std::optional<Size> exact = divisor.least() > 0 ? ExactQuotient(a, divisor) : std::nullopt;
  return exact ? *exact : AtomOf(Size::Atom::kQuotient, a, divisor);
}

Size Lesser(const Size& a, const Size& b) { return Extreme(Size::Atom::kMin, a, b); }
Size Greater(const Size& a, const Size& b) { return Extreme(Size::Atom::kMax, a, b); }

// Long division: each turn removes the highest term of what is left.
std::optional<Size> ExactQuotient(const Size& a, const Size& divisor) {
  constexpr int kMostTurns = 256;
  if (divisor == 0) return std::nullopt;
  const Term leader = HighestTerm(divisor);
  Size quotient;
  Size left = a;
  for (int turn = 0; left != 0; ++turn) {
    Term term = HighestTerm(left);
    if (turn == kMostTurns || term.factor == INT64_MIN || term.factor % leader.factor != 0) return std::nullopt;
    term.factor /= leader.factor;
    for (const Size::Atom* atom : leader.atoms) {
      const auto found = std::ranges::find(term.atoms, atom);
      if (found == term.atoms.end()) return std::nullopt;
      term.atoms.erase(found);
    }
    const Size part = Size::FromTerms({term});
    quotient += part;
    left = left - part * divisor;
  }
  return quotient;
}

}  // namespace hone
