// gemm's weights: a group of the layout for each group of the layer, and a step for each step of each segment.
#pragma once

#include "src/kernels/parts/packed_layout.h"

namespace hone::gemm {

PackedLayout LayOutWeights(const KernelSpec& spec);
// Four-bit weights are stored with two steps in each panel, and a channel tile is widened to bytes before its pass over
// a block. Doing that in the inner loop would take the multiplies' ports, again for each register tile.
int64_t WidenedTileBytes(const KernelSpec& spec);
void WidenTile(VectorBuilder& v, const PackedLayout& layout, int64_t vectors, Pointer from, Pointer to);

std::string Pack(const Layer& layer, const KernelSpec& spec);

}  // namespace hone::gemm
