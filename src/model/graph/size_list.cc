#include "src/model/graph/size_list.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace hone {

bool SizeList::known() const { return std::ranges::all_of(*this, &Size::known); }

Shape SizeList::known_values() const {
  Shape values(size());
  std::ranges::transform(*this, values.begin(), &Size::known_value);
  return values;
}

int SizeList::last_symbol() const {
  int last = -1;
  for (const Size& size : *this) last = std::max(last, size.last_symbol());
  return last;
}

Size Product(const SizeList& shape, int64_t first, int64_t last) {
  Size product = 1;
  for (int64_t axis = first; axis < std::min(last, std::ssize(shape)); ++axis) product *= shape[axis];
  return product;
}

SizeList Strides(const SizeList& shape) {
  SizeList strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 2; axis >= 0; --axis) strides[axis] = strides[axis + 1] * shape[axis + 1];
  return strides;
}

SizeList Permuted(const SizeList& values, const Shape& permutation) {
  SizeList result(permutation.size());
  std::ranges::transform(permutation, result.begin(), [&](int64_t axis) { return values[axis]; });
  return result;
}

SizeList BroadcastStrides(const SizeList& shape, SizeList strides, size_t rank) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

Size OneUnlessEmpty(const SizeList& shape) {
  // In order and without repeats, so that shapes with the same open sizes give one expression.
  std::vector<Size> sizes = shape;
  std::sort(sizes.begin(), sizes.end(), Size::Order());
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  Size least = 1;
  for (const Size& size : sizes) {
    if (size == 0) return 0;
    if (size.least() < 1) least = Lesser(least, size);
  }
  return least;
}

std::string ToString(const SizeList& shape) {
  if (shape.known()) return ToString(shape.known_values());
  return absl::StrJoin(shape, " x ", [](std::string* out, const Size& size) { *out += ToString(size); });
}

}  // namespace hone
