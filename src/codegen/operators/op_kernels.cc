#include "src/codegen/operators/op_kernels.h"

namespace hone {

int64_t OpTypes::PixelStride(size_t operand) const {
  const Shape& own = strides[operand];
  if (own.size() > 1) return own[own.size() - 2];
  return (operand < in.size() ? in[operand] : out[operand - in.size()]).elements();
}

std::string ToString(const OpTypes& types) {
  std::string text;
  for (const std::vector<TensorType>* side : {&types.in, &types.out}) {
    for (const TensorType& type : *side) absl::StrAppend(&text, ToString(type), ", ");
  }
  for (const Shape& strides : types.strides) absl::StrAppend(&text, ToString(strides), ", ");
  return text;
}

}  // namespace hone
