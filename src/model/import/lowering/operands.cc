#include "src/model/import/lowering/operands.h"

namespace hone {

TensorId Operands::in(size_t index) const {
  IgnoreInput(index);
  return has(index) ? inputs_[index] : b.Fail(Invalid("its input number ", index + 1, " is missing"));
}

TensorIds Operands::all() const {
  was_read_->assign(count(), true);
  return inputs_;
}

void Operands::IgnoreInput(size_t index) const {
  if (index < count()) (*was_read_)[index] = true;
}

absl::Status Operands::CheckInputsRead() const {
  for (size_t index = 0; index < count(); ++index) {
    if (has(index) && !(*was_read_)[index] && b.type(inputs_[index]).elements() > 0)
      return Unsupported("its input number ", index + 1, " is not supported");
  }
  return absl::OkStatus();
}

Array Operands::Known(size_t index) const {
  if (std::optional<Array> value = b.Setting(in(index))) return *value;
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
