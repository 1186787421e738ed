// gemm's weights: a group of the layout for each group of the layer, and a step for each step of each segment.
#pragma once

#include "src/kernels/parts/packed_layout.h"
#include "src/kernels/parts/writer.h"

namespace hone::gemm {

PackedLayout LayOutWeights(const KernelSpec& spec);
std::string Pack(const Layer& layer, const KernelSpec& spec);
std::optional<WeightPlaces> PlacesOfWeights(const Layer& layer, const KernelSpec& spec);

}  // namespace hone::gemm
