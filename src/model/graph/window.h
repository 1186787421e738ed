// The sliding windows of convolutions and pools.
#pragma once

#include <algorithm>
#include <array>

#include "src/model/graph/requirements.h"

namespace hone {

// Along one axis, with padding that is known.
struct WindowAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  int64_t Outputs(int64_t size) const { return (size + pad_before + pad_after - extent()) / stride + 1; }
  int64_t InputAt(int64_t output, int64_t tap) const { return output * stride + tap * dilation - pad_before; }
  // How many of an output's taps lie before the input cell `limit`.
  int64_t TapsBelow(int64_t output, int64_t limit) const {
    return std::min((std::max<int64_t>(limit - InputAt(output, 0), 0) + dilation - 1) / dilation, kernel);
  }
};

// The same in a graph, where the padding may follow the size of the image.
struct SizedWindowAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size pad_before = 0;
  Size pad_after = 0;

  static SizedWindowAxis Of(const WindowAxis& w) { return {w.kernel, w.stride, w.dilation, w.pad_before, w.pad_after}; }
  // REQUIRES: the padding is known.
  WindowAxis fixed() const { return {kernel, stride, dilation, pad_before.known_value(), pad_after.known_value()}; }

  bool has_known_padding() const { return pad_before.known() && pad_after.known(); }
  bool may_pad() const { return pad_before != 0 || pad_after != 0; }
  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  Size Outputs(const Size& size) const { return FloorDivide(size + pad_before + pad_after - extent(), stride) + 1; }

  // With the padding that gives ceil(size / stride) outputs. The odd cell goes after, unless `odd_cell_first`.
  SizedWindowAxis PaddedSame(const Size& size, bool odd_cell_first = false) const;
  // With padding for a last window that would reach beyond it, unless that one would start after the image.
  SizedWindowAxis RoundingUp(const Size& size) const;

  bool operator==(const SizedWindowAxis&) const = default;
};

using Window = std::array<SizedWindowAxis, 2>;  // Height, width.

inline constexpr int64_t kMaxWindow = 1 << 20;

// Once this passes, arithmetic on the window's numbers does not overflow.
absl::Status CheckWindow(const SizedWindowAxis& w, Needs& needs);

}  // namespace hone
