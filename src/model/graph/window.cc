#include "src/model/graph/window.h"

namespace hone {

SizedWindowAxis SizedWindowAxis::PaddedSame(const Size& size, bool odd_cell_first) const {
  const Size total = Greater((CeilDivide(size, stride) - 1) * stride + extent() - size, 0);
  const Size smaller_half = FloorDivide(total, 2);
  const Size before = odd_cell_first ? total - smaller_half : smaller_half;
  return {kernel, stride, dilation, before, total - before};
}

SizedWindowAxis SizedWindowAxis::RoundingUp(const Size& size) const {
  const Size last_start = RoundedUp(Greater(size + pad_before + pad_after - extent(), 0), stride);
  const Size more = Greater(last_start + extent() - size - pad_before - pad_after, 0);
  return {kernel, stride, dilation, pad_before, pad_after + more * OneIfBelow(last_start, size + pad_before)};
}

absl::Status CheckWindow(const SizedWindowAxis& w, Needs& needs) {
  HONE_RETURN_IF_ERROR(needs.Add(
      Holds(std::min({w.kernel, w.stride, w.dilation}) >= 1) && AtMost(0, w.pad_before) && AtMost(0, w.pad_after),
      "kernel sizes, strides and dilations must be positive, and padding must not be negative"));
  return needs.Add(Holds(std::max({w.kernel, w.stride, w.dilation}) <= kMaxWindow) &&
                       AtMost(w.pad_before, kMaxWindow) && AtMost(w.pad_after, kMaxWindow),
                   "a kernel size, stride, dilation or padding is too large; the limit is ", kMaxWindow);
}

}  // namespace hone
