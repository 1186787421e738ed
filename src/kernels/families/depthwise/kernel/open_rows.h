// What the two depthwise kernels share where their images are open.
#pragma once

#include "src/kernels/families/depthwise/plan.h"
#include "src/kernels/parts/kernel_spec.h"
#include "src/kernels/parts/units.h"

namespace hone::depthwise {

// Bands of whole strips.
inline OpenUnits OpenBands(const KernelSpec& spec, int64_t channel_blocks) {
  const auto& plan = spec.plan_as<DepthwisePlan>();
  const int64_t strip = plan.schedule.tile_rows();
  return {spec.images().batch,
          {spec.images().height.outputs, RoundUp(plan.bands.size, strip), strip},
          channel_blocks,
          plan.schedule.channel_blocks_outer() != 0};
}

// The first pixel of each row of a strip, counted over the whole output, and the *last* row first. A strip may reach
// below the image. Such rows are put on the image's last row, which is stored after them and so replaces them.
inline std::vector<Index> RowsFromBelow(const ControlFlow& v, const KernelSpec& spec, Index image, Index first_row) {
  const Index height = v.At(spec.images().height.outputs);
  std::vector<Index> pixels;
  for (int64_t row = spec.plan().schedule.tile_rows() - 1; row >= 0; --row)
    pixels.push_back((image * height + (row == 0 ? first_row : Min(first_row + row, height - 1))) *
                     v.At(spec.images().width.outputs));
  return pixels;
}

}  // namespace hone::depthwise
