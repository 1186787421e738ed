#include "src/kernels/parts/matrix_blocks.h"

namespace hone {

MatrixBlocks::MatrixBlocks(const KernelSpec& spec)
    : plan_(spec.plan_as<MatrixPlan>()),
      images_(spec.images()),
      is_open_(spec.has_open_images()),
      are_stretches_(plan_.one_row || (is_open_ && images_.height.outputs == 1)),
      rows_(are_stretches_ ? 1 : plan_.block_rows),
      columns_(is_open_ ? images_.width.outputs : plan_.block_columns),
      open_units_{.images = images_.batch,
                  .pixel_blocks = {images_.height.outputs, rows_},
                  .channel_blocks = plan_.channel_blocks,
                  .channels_outer = plan_.schedule.channel_blocks_outer() != 0} {
  if (is_open_ && are_stretches_) {
    const int64_t tile = plan_.schedule.tile_pixels();
    open_units_.pixel_blocks = {plan_.one_row ? images_.output_pixels() : images_.width.outputs,
                                RoundUp(plan_.block_columns, tile), tile};
    if (plan_.one_row) open_units_.images = 1;
    columns_ = open_units_.pixel_blocks.most;
  }
  input_columns_ = InputsUnder(spec.task().width(), columns_);
}

UnitPosition MatrixBlocks::Locate(const ControlFlow& v, Index unit, bool short_last_block) const {
  if (is_open_) return open_units_.Locate(v, unit);
  Blocking blocks = plan_.blocks;
  if (short_last_block) blocks.total = blocks.count * blocks.size;
  return LocateUnit(unit, plan_.images, blocks, plan_.channel_blocks, open_units_.channels_outer);
}

Index MatrixBlocks::FirstPixel(const ControlFlow& v, const UnitPosition& unit) const {
  if (plan_.one_row) return unit.pixel_start;
  if (are_stretches_) return unit.image * v.At(images_.width.outputs) + unit.pixel_start;
  return (unit.image * v.At(images_.height.outputs) + unit.pixel_start) * v.At(images_.width.outputs);
}

void MatrixBlocks::ForChannelTiles(ControlFlow& v, const UnitPosition& unit,
                                   const std::function<void(Index tile, int64_t channels)>& body) const {
  const ChannelTiling& tiling = plan_.channels;
  const Index first = unit.channel_block * plan_.tiles_per_block;
  v.For(first, Min(first + plan_.tiles_per_block, tiling.full_tiles), [&](Index tile) { body(tile, tiling.tile); });
  if (tiling.rest > 0)
    v.If(Equal(unit.channel_block, plan_.channel_blocks - 1), [&] { body(tiling.full_tiles, tiling.rest); });
}

}  // namespace hone
