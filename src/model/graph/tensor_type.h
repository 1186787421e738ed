// Element types and shapes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "src/base/status.h"
#include "src/model/graph/size_list.h"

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

inline constexpr int64_t kMaxTensorBytes = INT32_MAX;
inline constexpr const char* kTooLarge = " is too large; the limit is 2 GiB. Use a smaller batch or input";

// The model needs sizes that were not given, or cannot leave open those that were. A caller that chose them can tell
// this from other failures, and choose again.
template <typename... Parts>
absl::Status SizesError(const Parts&... parts) {
  return absl::OutOfRangeError(absl::StrCat(parts...));
}
inline bool IsAboutSizes(const absl::Status& status) { return absl::IsOutOfRange(status); }
inline constexpr const char* kFixTheSizes = "Fix the open axes or list their sizes, as in --dim NAME=128,256";

struct TensorType {
  DType dtype = DType::kFloat32;
  SizeList shape;

  int64_t rank() const { return std::ssize(shape); }
  Size elements() const { return Product(shape); }
  Size bytes() const { return elements() * SizeOf(dtype); }
  // For every size of the open axes.
  bool is_empty() const { return std::ranges::count(shape, Size(0)) > 0; }
  auto operator<=>(const TensorType&) const = default;
};

// "uint8 1x224x224x3".
std::string ToString(const TensorType& type);

// Once this passes, no product of the type's known sizes overflows. WithinLimit is for those that are open.
absl::Status CheckLimits(const TensorType& type);

}  // namespace hone
