#include "src/import/operands.h"

namespace hone {

TensorId Operands::in(size_t index) const {
  return has(index) ? inputs[index] : b.Fail(Invalid("its input number ", index + 1, " is missing"));
}

Array Operands::Known(size_t index) const {
  if (std::optional<Array> value = b.Value(in(index))) return *value;
  b.Fail(Unsupported("its input number ", index + 1, " must be a constant, and is known only when the model runs"));
  return {};
}

int64_t Operands::Int(size_t index) const {
  const Array value = Known(index);
  if (value.size() == 1) return value.IntAt(0);
  b.Fail(Invalid("its input number ", index + 1, " must be one number, and has shape ", ToString(value.shape())));
  return 0;
}

}  // namespace hone
