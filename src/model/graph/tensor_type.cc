#include "src/model/graph/tensor_type.h"

#include <algorithm>
#include <array>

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

std::string ToString(const TensorType& type) { return absl::StrCat(Name(type.dtype), " ", ToString(type.shape)); }

absl::Status CheckLimits(const TensorType& type) {
  if (type.rank() > kMaxRank)
    return Invalid("a rank of ", type.rank(), " is too large; the limit is ", kMaxRank,
                   ". Merge some axes with a reshape");
  // Multiplying out the sizes takes about the product of their complexities.
  constexpr int64_t kMostComplexity = 1 << 12;
  constexpr int64_t kMostTerms = 1 << 10;
  int64_t bytes = SizeOf(type.dtype);
  int64_t terms = 1;
  for (const Size& size : type.shape) {
    if (size.complexity() > kMostComplexity ||
        (terms *= std::ssize(size.terms()) + (size.constant() != 0 || size.known())) > kMostTerms)
      return SizesError("the size of a tensor depends on the open ones in too complex a way. ", kFixTheSizes);
    if (size.most() < 0) return Invalid("shape ", ToString(type.shape), " has a negative size");
    if (size.least() > kMaxTensorBytes || (bytes *= std::max<int64_t>(size.least(), 1)) > kMaxTensorBytes)
      return Invalid("a tensor of ", ToString(type), kTooLarge);
  }
  return absl::OkStatus();
}

}  // namespace hone
