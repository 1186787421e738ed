// A size that may be known only when the model runs: an expression over symbols with bounds, such as
// 64 * batch * floor((height + 1) / 2).
//
// It is held as a polynomial whose variables are *atoms*: symbols, and the quotients, minima and maxima that no rule
// could take apart. Equal polynomials are stored once, so a Size is two words, and == compares those.
#pragma once

#include <bitset>
#include <compare>
#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/base/check.h"

namespace hone {

// The caller gives the first symbols, one for each open axis. Kernels define the others, from data.
inline constexpr int kMaxOpenAxes = 32;
inline constexpr int kMaxSymbols = kMaxOpenAxes + 64;
using SymbolSet = std::bitset<kMaxSymbols>;

// Arithmetic on sizes saturates at this and at its negative. As an end of a range, it means that there is none.
inline constexpr int64_t kUnbounded = INT64_MAX;

// Both ends are included.
struct SizeRange {
  int64_t least = 1;
  int64_t most = 1;

  bool is_single() const { return least == most; }
  bool Holds(int64_t size) const { return size >= least && size <= most; }
  auto operator<=>(const SizeRange&) const = default;
};

class Size {
 public:
  struct Atom;
  struct Term {
    int64_t factor;
    std::vector<const Atom*> atoms;  // In order, and as often as each is multiplied.
  };

  Size(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): a number is a size.
  // It is a number if the range has only one.
  static Size Symbol(int number, SizeRange range, const std::string& name);
  static Size Of(const Atom& atom);

  bool known() const { return sum_ == nullptr; }
  int64_t known_value() const {
    HONE_CHECK(known());
    return constant_;
  }
  int64_t constant() const { return constant_; }
  // No factor is 0, and each term has an atom.
  std::span<const Term> terms() const;
  // Null unless the size is just a symbol.
  const Atom* symbol() const;

  // It holds every value that the size can have, and perhaps others.
  SizeRange range() const;
  int64_t least() const { return range().least; }
  int64_t most() const { return range().most; }
  SymbolSet symbols() const;
  // The highest of those, or -1.
  int last_symbol() const;
  bool depends_on_data() const { return last_symbol() >= kMaxOpenAxes; }
  // About how many numbers and symbols it takes to write it out. Callers keep this small, since products multiply it.
  int64_t complexity() const;
  // The largest number that divides the constant and every factor.
  int64_t CommonFactor() const;

  friend Size operator+(const Size& a, const Size& b) { return a.Plus(b); }
  friend Size operator-(const Size& a, const Size& b) { return a.Plus(b.Times(-1)); }
  friend Size operator-(const Size& a) { return a.Times(-1); }
  friend Size operator*(const Size& a, const Size& b) { return a.Times(b); }
  Size& operator+=(const Size& other) { return *this = Plus(other); }
  Size& operator*=(const Size& other) { return *this = Times(other); }

  // Sizes that are equal here are equal in every run. Those that are not may be.
  friend bool operator==(const Size&, const Size&) = default;
  // This order is for maps, and says nothing of the values. IsAtMost compares those.
  friend std::strong_ordering operator<=>(const Size& a, const Size& b) { return a.OrderAgainst(b); }
  friend bool operator<(const Size&, const Size&) = delete;
  friend bool operator>(const Size&, const Size&) = delete;
  friend bool operator<=(const Size&, const Size&) = delete;
  friend bool operator>=(const Size&, const Size&) = delete;
  struct Order {
    bool operator()(const Size& a, const Size& b) const { return std::is_lt(a <=> b); }
  };

  // The terms may be in any order, alike or without atoms. Their atoms must be in order.
  static Size FromTerms(std::vector<Term> terms);

 private:
  struct Sum;

  Size Plus(const Size& other) const;
  Size Times(const Size& other) const;
  std::strong_ordering OrderAgainst(const Size& other) const;

  int64_t constant_;
  const Sum* sum_ = nullptr;  // The terms.
};

struct Size::Atom {
  enum Kind : uint8_t { kSymbol, kQuotient, kMin, kMax };

  Kind kind = kSymbol;
  Size a;  // The operands, unless it is a symbol.
  Size b;
  int number = 0;  // Of a symbol.
  std::string name;
  SizeRange range;
};

// Whether a <= b can be proved for all values of the symbols.
bool IsAtMost(const Size& a, const Size& b);

// Rounds down. A divisor of 0 gives 0.
Size FloorDivide(const Size& a, const Size& divisor);
// REQUIRES: the divisor is positive.
inline Size CeilDivide(const Size& a, const Size& divisor) { return FloorDivide(a + divisor - 1, divisor); }
inline Size RoundedUp(const Size& a, int64_t multiple) { return CeilDivide(a, multiple) * multiple; }
Size Lesser(const Size& a, const Size& b);
Size Greater(const Size& a, const Size& b);
inline Size KeptBetween(const Size& a, const Size& low, const Size& high) { return Lesser(Greater(a, low), high); }
// 1 if a < b, and else 0.
inline Size OneIfBelow(const Size& a, const Size& b) { return KeptBetween(b - a, 0, 1); }
// The polynomial that gives `a` when it is multiplied by `divisor`, if there is one.
std::optional<Size> ExactQuotient(const Size& a, const Size& divisor);

// "12*batch*length+1".
std::string ToString(const Size& size);

}  // namespace hone
