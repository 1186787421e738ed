#include "src/kernels/operators/op_kernels.h"

namespace hone {

Size OpTypes::PixelStride(size_t operand) const {
  const SizeList& own = strides[operand];
  return own.size() > 1 ? own[own.size() - 2] : Product(shape(operand));
}

}  // namespace hone
