// How sizes are stored, and their sums and products. The rules for atoms are in size_rules.cc.
#include "src/model/graph/size.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/model/graph/size_bounds.h"

namespace hone {

struct Size::Sum {
  std::vector<Term> terms;  // The highest first.
  SizeRange range = {0, 0};
  SymbolSet symbols;
  int last_symbol = -1;
  int64_t complexity = 0;
};

namespace {

using Atom = Size::Atom;
using Atoms = std::vector<const Atom*>;

// It goes by contents and never by addresses, so that a build gives the same bytes each time.
std::strong_ordering OrderOfAtoms(const Atom* x, const Atom* y) {
  if (x == y) return std::strong_ordering::equal;
  if (const auto order =
          std::tie(x->kind, x->number, x->range, x->name) <=> std::tie(y->kind, y->number, y->range, y->name);
      std::is_neq(order)) {
    return order;
  }
  return x->a == y->a ? x->b <=> y->b : x->a <=> y->a;
}

// A product of more atoms comes first. Multiplying two terms by a third keeps their order, which long division needs.
std::strong_ordering OrderOfProducts(const Atoms& x, const Atoms& y) {
  if (x.size() != y.size()) return y.size() <=> x.size();
  return std::lexicographical_compare_three_way(x.begin(), x.end(), y.begin(), y.end(), OrderOfAtoms);
}

// Gives the one stored value for this key, which `make` gives the first time. Nothing is ever freed.
template <typename Value, typename Key, typename Make>
const Value* Interned(Key key, Make make) {
  static std::mutex mutex;
  static auto& stored = *new std::map<Key, Value>;
  const std::scoped_lock lock(mutex);
  const auto found = stored.find(key);
  return found != stored.end() ? &found->second : &stored.emplace(std::move(key), make()).first->second;
}

int64_t AddressOf(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

std::string AtomText(const Atom* atom) {
  if (atom->kind == Atom::kSymbol) return atom->name;
  if (atom->kind != Atom::kQuotient)
    return absl::StrCat(atom->kind == Atom::kMin ? "min(" : "max(", ToString(atom->a), ",", ToString(atom->b), ")");
  const auto operand = [](const Size& size) {
    return size.known() || size.symbol() != nullptr ? ToString(size) : absl::StrCat("(", ToString(size), ")");
  };
  return absl::StrCat("floor(", operand(atom->a), "/", operand(atom->b), ")");
}

}  // namespace

Size Size::Symbol(int number, SizeRange range, const std::string& name) {
  HONE_CHECK(number >= 0 && number < kMaxSymbols && range.least <= range.most);
  return Of({.number = number, .name = name, .range = range});
}

Size Size::Of(const Atom& atom) {
  if (atom.range.is_single() && std::abs(atom.range.least) != kUnbounded) return atom.range.least;
  const std::array<int64_t, 8> numbers = {atom.kind,        atom.number,           atom.range.least,
                                          atom.range.most,  atom.a.constant_,      AddressOf(atom.a.sum_),
                                          atom.b.constant_, AddressOf(atom.b.sum_)};
  return FromTerms({{1, {Interned<Atom>(std::pair(numbers, atom.name), [&] { return atom; })}}});
}

Size Size::FromTerms(std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term& x, const Term& y) { return std::is_lt(OrderOfProducts(x.atoms, y.atoms)); });
  Size size;
  Sum sum;
  for (Term& term : terms) {
    if (term.atoms.empty()) {
      size.constant_ = SaturatedSum(size.constant_, term.factor);
    } else if (!sum.terms.empty() && sum.terms.back().atoms == term.atoms) {
      sum.terms.back().factor = SaturatedSum(sum.terms.back().factor, term.factor);
    } else {
      sum.terms.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms, [](const Term& term) { return term.factor == 0; });
  if (sum.terms.empty()) return size;

  std::vector<int64_t> key;
  for (const Term& term : sum.terms) {
    key.insert(key.end(), {term.factor, std::ssize(term.atoms)});
    std::ranges::transform(term.atoms, std::back_inserter(key), AddressOf);
  }
  size.sum_ = Interned<Sum>(std::move(key), [&] {
    for (const Term& term : sum.terms) {
      SizeRange range = {term.factor, term.factor};
      // A factor that has saturated is no longer right, and so the size must count as too complex to use.
      if (std::abs(term.factor) == kUnbounded) sum.complexity = kUnbounded;
      for (const Atom* atom : term.atoms) {
        range = RangeOfProduct(range, atom->range);
        if (atom->kind == Atom::kSymbol) sum.symbols.set(atom->number);
        sum.symbols |= atom->a.symbols() | atom->b.symbols();
        sum.last_symbol = std::max({sum.last_symbol, atom->number, atom->a.last_symbol(), atom->b.last_symbol()});
        sum.complexity = SaturatedSum(sum.complexity, SaturatedSum(atom->a.complexity(), atom->b.complexity()));
      }
      sum.range = RangeOfSum(sum.range, range);
    }
    return std::move(sum);
  });
  return size;
}

std::span<const Size::Term> Size::terms() const { return known() ? std::span<const Term>() : sum_->terms; }
SymbolSet Size::symbols() const { return known() ? SymbolSet() : sum_->symbols; }
int Size::last_symbol() const { return known() ? -1 : sum_->last_symbol; }
int64_t Size::complexity() const { return known() ? 1 : SaturatedSum(sum_->complexity, 1); }

SizeRange Size::range() const {
  return known() ? SizeRange{constant_, constant_} : RangeOfSum(sum_->range, {constant_, constant_});
}

const Size::Atom* Size::symbol() const {
  if (constant_ != 0 || terms().size() != 1 || terms()[0].factor != 1 || terms()[0].atoms.size() != 1) return nullptr;
  return terms()[0].atoms[0]->kind == Atom::kSymbol ? terms()[0].atoms[0] : nullptr;
}

int64_t Size::CommonFactor() const {
  int64_t common = std::abs(constant_);
  for (const Term& term : terms()) common = std::gcd(common, term.factor);
  return common;
}

Size Size::Plus(const Size& other) const {
  Size sum = known() ? other : *this;
  if (!known() && !other.known()) {
    std::vector<Term> both = sum_->terms;
    both.insert(both.end(), other.sum_->terms.begin(), other.sum_->terms.end());
    sum = FromTerms(std::move(both));
  }
  sum.constant_ = SaturatedSum(constant_, other.constant_);
  return sum;
}

Size Size::Times(const Size& other) const {
  if (known() && other.known()) return SaturatedProduct(constant_, other.constant_);
  if (*this == 1 || other == 1) return other == 1 ? *this : other;
  std::vector<Term> products = {{SaturatedProduct(constant_, other.constant_), {}}};
  for (const Term& theirs : other.terms())
    products.push_back({SaturatedProduct(theirs.factor, constant_), theirs.atoms});
  for (const Term& own : terms()) {
    products.push_back({SaturatedProduct(own.factor, other.constant_), own.atoms});
    for (const Term& theirs : other.terms()) {
      Term& product = products.emplace_back(Term{SaturatedProduct(own.factor, theirs.factor), {}});
      std::ranges::merge(own.atoms, theirs.atoms, std::back_inserter(product.atoms),
                         [](const Atom* x, const Atom* y) { return std::is_lt(OrderOfAtoms(x, y)); });
    }
  }
  return FromTerms(std::move(products));
}

std::strong_ordering Size::OrderAgainst(const Size& other) const {
  if (sum_ == other.sum_) return constant_ <=> other.constant_;
  const std::span<const Term> own = terms();
  const std::span<const Term> theirs = other.terms();
  return std::lexicographical_compare_three_way(
      own.begin(), own.end(), theirs.begin(), theirs.end(), [](const Term& x, const Term& y) {
        return x.atoms == y.atoms ? x.factor <=> y.factor : OrderOfProducts(x.atoms, y.atoms);
      });
}

std::string ToString(const Size& size) {
  std::string text;
  const auto add = [&](int64_t factor, const Atoms& atoms) {
    std::vector<std::string> words;
    if ((factor != 1 && factor != -1) || atoms.empty())
      words.push_back(absl::StrCat(factor).substr(factor < 0 ? 1 : 0));
    std::ranges::transform(atoms, std::back_inserter(words), AtomText);
    const char* plus = text.empty() ? "" : "+";
    absl::StrAppend(&text, factor < 0 ? "-" : plus, absl::StrJoin(words, "*"));
  };
  for (const Size::Term& term : size.terms()) add(term.factor, term.atoms);
  if (size.constant() != 0 || text.empty()) add(size.constant(), {});
  return text;
}

}  // namespace hone
