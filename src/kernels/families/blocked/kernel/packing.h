// The packed weights of a blocked plan. Each row below has one entry for each channel of the tile.
//
//   | header | tile 0 | tile 1 | ...
//
//   a tile:   biases                                                   float32
//             block 0:  scales, then word 0, word 1, ...               float32, then 32 bits each
//             block 1:  ...
//             zero points of block 0, of block 1, ...                  int8, if the task has them
#pragma once

#include "src/kernels/codegen/ir.h"
#include "src/kernels/families/blocked/plan.h"
#include "src/kernels/parts/packed_layout.h"
#include "src/kernels/parts/writer.h"

namespace hone::blocked {

class BlockedLayout {
 public:
  explicit BlockedLayout(const KernelSpec& spec)
      : plan_(spec.plan_as<BlockedPlan>()), has_zero_points_(spec.task().weight_zero_point()) {}

  int64_t row_bytes() const { return 4 * plan_.tile_channels; }
  template <typename Number>
  Number TileStart(Number tile) const {
    const int64_t tile_bytes = ZeroPoints(has_zero_points_ ? plan_.blocks : 0);
    return tile * RoundUp(tile_bytes, kAlignment) + int64_t{sizeof(PackedHeader)};
  }

  // From the start of a tile.
  template <typename Number>
  Number Scales(Number block) const {
    return (block * (1 + plan_.block_words()) + 1) * row_bytes();
  }
  template <typename Number>
  Number Word(Number block, Number word) const {
    return Scales(block) + (word + 1) * row_bytes();
  }
  template <typename Number>
  Number ZeroPoints(Number block) const {
    return block * plan_.tile_channels + Scales(plan_.blocks);
  }

 private:
  const BlockedPlan& plan_;
  bool has_zero_points_;
};

std::string Pack(const Layer& layer, const KernelSpec& spec);
std::optional<WeightPlaces> PlacesOfWeights(const Layer& layer, const KernelSpec& spec);

}  // namespace hone::blocked
