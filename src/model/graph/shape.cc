#include "src/model/graph/shape.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace hone {

int64_t Product(const Shape& shape, int64_t first, int64_t last) {
  int64_t product = 1;
  for (int64_t axis = first; axis < std::min(last, std::ssize(shape)); ++axis) product *= shape[axis];
  return product;
}

Shape Strides(const Shape& shape) {
  Shape strides(shape.size());
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) strides[axis] = Product(shape, axis + 1);
  return strides;
}

Shape BroadcastStrides(const Shape& shape, size_t rank) {
  Shape strides = Strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

Shape Permuted(const Shape& values, const Shape& permutation) {
  Shape result;
  for (const int64_t axis : permutation) result.push_back(values[axis]);
  return result;
}

Shape InversePermutation(const Shape& permutation) {
  Shape inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

Shape Iota(int64_t count) {
  Shape values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

std::string ToString(const Shape& shape) {
  if (shape.empty()) return "scalar";
  return absl::StrJoin(shape, "x", [](std::string* out, int64_t size) { *out += size < 0 ? "?" : absl::StrCat(size); });
}

}  // namespace hone
