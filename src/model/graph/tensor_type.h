// Element types and shapes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "src/base/status.h"

namespace hone {

// Only formulas compute in float64, and nothing does in float16. Other operators can only move them.
enum class DType : uint8_t { kFloat32, kInt8, kUInt8, kInt16, kUInt16, kInt32, kInt64, kBool, kFloat16, kFloat64 };
inline constexpr int kDTypes = 10;

int64_t SizeOf(DType dtype);
// As numpy spells it.
const char* Name(DType dtype);
inline bool IsFloat(DType dtype) { return dtype == DType::kFloat32; }
// The two types that formulas do floating-point arithmetic in.
inline bool IsReal(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }
inline bool IsFloatingPoint(DType dtype) { return IsReal(dtype) || dtype == DType::kFloat16; }
inline bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }
// For floating-point types, those of int64.
int64_t Lowest(DType dtype);
int64_t Highest(DType dtype);
inline bool IsSigned(DType dtype) { return Lowest(dtype) < 0; }

using Shape = std::vector<int64_t>;
// Integers that are no sizes of axes: offsets, shuffle masks, rows.
using IntList = std::vector<int64_t>;

inline constexpr int kMaxRank = 12;
inline constexpr int64_t kMaxTensorBytes = INT32_MAX;

// The product of shape[first..last), or of the whole shape.
int64_t Product(const Shape& shape, int64_t first = 0, int64_t last = kMaxRank);
// Row-major, in elements.
Shape Strides(const Shape& shape);
// The strides that read `shape` as if it were broadcast to `rank` axes: 0 along an axis of size 1.
Shape BroadcastStrides(const Shape& shape, size_t rank);
// numpy's broadcasting rule.
absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b);
// result[i] = values[permutation[i]].
Shape Permuted(const Shape& values, const Shape& permutation);
Shape InversePermutation(const Shape& permutation);
// 0, 1, ..., count - 1.
Shape Iota(int64_t count);
// "1x224x224x3", with "?" for a negative size and "scalar" for no axes.
std::string ToString(const Shape& shape);

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
  int64_t elements() const { return Product(shape); }
  int64_t bytes() const { return elements() * SizeOf(dtype); }
  bool operator==(const TensorType&) const = default;
};

// "uint8 1x224x224x3".
std::string ToString(const TensorType& type);

// Once this passes, no product of the type's sizes overflows.
absl::Status CheckLimits(const TensorType& type);

}  // namespace hone
