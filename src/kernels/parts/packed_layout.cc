#include "src/kernels/parts/packed_layout.h"

namespace hone {

PackedLayout::PackedLayout(const KernelSpec& spec, const PackedShape& shape)
    : dot_(spec.plan().dot), shape_(shape), tiles_start_(kTable + (spec.values().table ? 256 : 0)) {
  const bool has_multipliers = IsByte(ToDType(spec.task().output_type()));
  scalar_rows_ = 1 + (has_multipliers ? 1 : 0) + (spec.sums_are_float_bits() ? 1 : 0) + (shape.has_zero_points ? 1 : 0);
  full_tile_bytes_ = TileBytes(CeilDiv(shape.channels.tile, dot_.lanes));
  group_bytes_ = shape.channels.full_tiles * full_tile_bytes_ + TileBytes(CeilDiv(shape.channels.rest, dot_.lanes));
}

}  // namespace hone
