// The shape of a tensor in a graph, its strides, and other lists of sizes.
#pragma once

#include "src/model/graph/shape.h"
#include "src/model/graph/size.h"

namespace hone {

class SizeList : public std::vector<Size> {
 public:
  using std::vector<Size>::vector;
  SizeList(const Shape& shape) : vector(shape.begin(), shape.end()) {}  // NOLINT(google-explicit-constructor): as Size.

  bool known() const;
  // REQUIRES: they are known.
  Shape known_values() const;
  // The highest symbol in any, or -1.
  int last_symbol() const;
  bool depends_on_data() const { return last_symbol() >= kMaxOpenAxes; }
  // The sizes [first, last).
  SizeList Part(int64_t first, int64_t last) const { return {begin() + first, begin() + last}; }

  friend bool operator==(const SizeList& a, const SizeList& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend std::strong_ordering operator<=>(const SizeList& a, const SizeList& b) {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                  [](const Size& x, const Size& y) { return x <=> y; });
  }
};

// These are as for a Shape.
Size Product(const SizeList& shape, int64_t first = 0, int64_t last = kMaxRank);
SizeList Strides(const SizeList& shape);
SizeList Permuted(const SizeList& values, const Shape& permutation);
// `strides` for reading a tensor as if it were broadcast to `rank` axes.
SizeList BroadcastStrides(const SizeList& shape, SizeList strides, size_t rank);

// 0 if a tensor of this shape is empty, and else 1.
Size OneUnlessEmpty(const SizeList& shape);

// "batch x length x 384", or "1x128x384" if all are known.
std::string ToString(const SizeList& shape);

}  // namespace hone
