#include "src/model/graph/tensor_type.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/strings/str_join.h"

namespace hone {
namespace {

struct DTypeFacts {
  const char* name;
  int64_t size;
  int64_t lowest;
  int64_t highest;
};

const DTypeFacts& FactsOf(DType dtype) {
  static constexpr std::array<DTypeFacts, kDTypes> kFacts = {{
      {"float32", 4, INT64_MIN, INT64_MAX},
      {"int8", 1, INT8_MIN, INT8_MAX},
      {"uint8", 1, 0, UINT8_MAX},
      {"int16", 2, INT16_MIN, INT16_MAX},
      {"uint16", 2, 0, UINT16_MAX},
      {"int32", 4, INT32_MIN, INT32_MAX},
      {"int64", 8, INT64_MIN, INT64_MAX},
      {"bool", 1, 0, 1},
      {"float16", 2, INT64_MIN, INT64_MAX},
      {"float64", 8, INT64_MIN, INT64_MAX},
  }};
  return kFacts[static_cast<size_t>(dtype)];
}

}  // namespace

int64_t SizeOf(DType dtype) { return FactsOf(dtype).size; }
const char* Name(DType dtype) { return FactsOf(dtype).name; }
int64_t Lowest(DType dtype) { return FactsOf(dtype).lowest; }
int64_t Highest(DType dtype) { return FactsOf(dtype).highest; }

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

absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) {
      return Invalid("shapes ", ToString(a), " and ", ToString(b), " do not broadcast");
    }
  }
  return result;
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

std::string ToString(const TensorType& type) { return absl::StrCat(Name(type.dtype), " ", ToString(type.shape)); }

absl::Status CheckLimits(const TensorType& type) {
  if (type.rank() > kMaxRank)
    return Invalid("a rank of ", type.rank(), " is too large; the limit is ", kMaxRank,
                   ". Merge some axes with a reshape");
  int64_t bytes = SizeOf(type.dtype);
  for (const int64_t size : type.shape) {
    if (size < 0) return Invalid("shape ", ToString(type.shape), " has a negative size");
    if (size > kMaxTensorBytes || (bytes *= std::max<int64_t>(size, 1)) > kMaxTensorBytes) {
      return Invalid("a tensor of ", ToString(type), " is too large; the limit is 2 GiB. Use a smaller batch or input");
    }
  }
  return absl::OkStatus();
}

}  // namespace hone
