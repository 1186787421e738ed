// Lists of integers that are known when a model is built: the shapes of arrays, strides and permutations.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hone {

using Shape = std::vector<int64_t>;
// Integers that are no sizes of axes: offsets, shuffle masks, rows.
using IntList = std::vector<int64_t>;

inline constexpr int kMaxRank = 12;

// The product of shape[first..last), or of the whole shape.
int64_t Product(const Shape& shape, int64_t first = 0, int64_t last = kMaxRank);
// Row-major, in elements.
Shape Strides(const Shape& shape);
// The strides that read `shape` as if it were broadcast to `rank` axes: 0 along an axis of size 1.
Shape BroadcastStrides(const Shape& shape, size_t rank);
// result[i] = values[permutation[i]].
Shape Permuted(const Shape& values, const Shape& permutation);
Shape InversePermutation(const Shape& permutation);
// 0, 1, ..., count - 1.
Shape Iota(int64_t count);
// "1x224x224x3", with "?" for a negative size and "scalar" for no axes.
std::string ToString(const Shape& shape);

}  // namespace hone
