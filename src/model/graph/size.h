// A size that may be known only when the model runs: a polynomial in the sizes of its open axes, such as
// 384 * batch * length.
#pragma once

#include <array>
#include <compare>
#include <optional>

#include "src/model/graph/tensor_type.h"

namespace hone {

inline constexpr int kMaxOpenAxes = 8;

class Size {
 public:
  struct Term {
    std::array<uint8_t, kMaxOpenAxes> powers = {};  // Of each open axis.
    int64_t factor = 0;
    auto operator<=>(const Term&) const = default;
  };

  Size(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): a number is a size.
  static Size OfAxis(int axis);

  bool known() const { return terms_.empty(); }
  int64_t known_value() const {
    HONE_CHECK(known());
    return constant_;
  }
  int64_t constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }
  bool DependsOn(int axis) const;
  // The largest number that divides the constant and every factor.
  int64_t CommonFactor() const;
  std::optional<Size> DividedBy(int64_t divisor) const;

  // Its value, as a number or as code, given the size of each open axis.
  template <typename Number>
  Number At(const std::vector<Number>& sizes) const {
    Number sum = constant_;
    for (const Term& term : terms_) {
      Number product = 1;
      for (size_t axis = 0; axis < term.powers.size(); ++axis) {
        for (int power = 0; power < term.powers[axis]; ++power) product = product * sizes[axis];
      }
      sum = sum + product * term.factor;
    }
    return sum;
  }

  friend Size operator+(const Size& a, const Size& b) { return a.Plus(b); }
  friend Size operator-(const Size& a, const Size& b) { return a.Plus(b.Times(-1)); }
  friend Size operator*(const Size& a, const Size& b) { return a.Times(b); }
  // The order is for maps, and says nothing of the values.
  friend auto operator<=>(const Size&, const Size&) = default;

 private:
  Size Plus(const Size& other) const;
  Size Times(const Size& other) const;
  void AddTerm(const Term& term);

  int64_t constant_;
  std::vector<Term> terms_;  // In the order of their powers. No factor is 0.
};

using SizeList = std::vector<Size>;

inline SizeList ToSizes(const Shape& shape) { return {shape.begin(), shape.end()}; }
Shape ValuesAt(const SizeList& list, const IntList& sizes);
bool AreKnown(const SizeList& list);

// These are as for a Shape.
Size ProductOf(const SizeList& shape, int64_t first = 0, int64_t last = kMaxRank);
SizeList StridesOf(const SizeList& shape);
SizeList PermutedSizes(const SizeList& values, const Shape& permutation);
// `strides` for reading a tensor as if it were broadcast to `rank` axes.
SizeList BroadcastStridesOf(const SizeList& shape, SizeList strides, size_t rank);

// "12*batch*length+1". An axis without a name is "#0" and so on.
std::string ToString(const Size& size, const std::vector<std::string>& names);
// "batch x length x 384", or "1x128x384" if all are known.
std::string ToText(const SizeList& shape, const std::vector<std::string>& names = {});

}  // namespace hone
