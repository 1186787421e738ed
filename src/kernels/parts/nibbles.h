// Four-bit weights are stored with two steps in each panel, and a channel tile is widened to bytes before its pass over
// a block. Doing that in the inner loop would take the multiplies' ports, again for each register tile.
#pragma once

#include "src/kernels/codegen/vector_builder.h"
#include "src/kernels/parts/packer.h"

namespace hone {

// Puts the weights of each odd step of `order` into the high halves of the bytes of the step before it.
PackingRules InPairsOfSteps(std::vector<int32_t> order, int64_t depth);

// In both, `layout` counts pairs of steps. The bytes are 0 unless the weights have four bits.
int64_t WidenedTileBytes(const KernelSpec& spec, const PackedLayout& layout);
void WidenTile(VectorBuilder& v, const PackedLayout& layout, int64_t vectors, Pointer from, Pointer to);

}  // namespace hone
