// AMX's weights are packed as for vpdpbusd. A step's panels follow each other, and the tile of weights for a vector of
// channels takes that vector from each.
#pragma once

#include "src/kernels/parts/packed_layout.h"

namespace hone::amx {

PackedLayout LayOutWeights(const KernelSpec& spec);
std::string Pack(const Layer& layer, const KernelSpec& spec);

}  // namespace hone::amx
