#include "src/kernels/operators/op_kernels.h"

namespace hone {

bool OpTypes::is_open() const { return !std::ranges::all_of(shapes, AreKnown) || !AreKnown(settings); }

Size OpTypes::PixelStride(size_t operand) const {
  const SizeList& own = strides[operand];
  return own.size() > 1 ? own[own.size() - 2] : ProductOf(shapes[operand]);
}

std::string ToString(const OpTypes& types) {
  std::string text = ToText(types.settings);
  for (const std::vector<TensorType>* side : {&types.in, &types.out}) {
    for (const TensorType& type : *side) absl::StrAppend(&text, ", ", Name(type.dtype));
  }
  for (size_t i = 0; i < types.shapes.size(); ++i)
    absl::StrAppend(&text, ", ", ToText(types.shapes[i]), " in ", ToText(types.strides[i]));
  if (types.is_open()) absl::StrAppend(&text, ", ", SizesText(types.grid.bounds()));
  return text;
}

}  // namespace hone
