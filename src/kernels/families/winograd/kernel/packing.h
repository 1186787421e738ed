// Winograd's weights. Within a channel tile, the steps run as they are read:
//
//   transformed (int16):   for each chunk, for each point, for each step of the chunk
//   compact (int8):        for each chunk, for each step of the chunk, for each tap
#pragma once

#include "src/kernels/parts/packed_layout.h"

namespace hone::winograd {

PackedLayout LayOutWeights(const KernelSpec& spec);
std::string Pack(const Layer& layer, const KernelSpec& spec);

}  // namespace hone::winograd
