// Fills a PackedLayout from a layer. A family says which weight goes where; the scalars are the same for all.
#pragma once

#include "src/kernels/parts/packed_layout.h"

namespace hone {

// One output channel's weights, in the layer's order: integers as int8 has them, or the bits of floats.
struct Filter {
  std::vector<int32_t> weights;
  int32_t zero_point = 0;  // As int8 too.
};

struct PackingRules {
  // For each of the `dot.depth` places of each step: the index of a weight in the filter, or kNoWeight.
  static constexpr int32_t kNoWeight = -1;
  std::vector<int32_t> order;
  // Changes each filter first, where the kernel multiplies something else than the layer's own weights.
  std::function<void(Filter&)> rewrite;
  // The channel in a lane of a tile, where they are not in order. One beyond the last leaves the lane empty.
  std::function<int64_t(int64_t tile, int64_t lane)> channel_at;
  // What the kernel adds to each input, besides the shift to the operand's type.
  int64_t input_shift = 0;
};

std::string PackTiles(const Layer& layer, const KernelSpec& spec, const PackedLayout& layout,
                      const PackingRules& rules);

}  // namespace hone
