#include "src/kernels/parts/units.h"

namespace hone {

UnitPosition LocateUnit(Index unit, int64_t images, const Blocking& pixel_blocks, int64_t channel_blocks,
                        bool channels_outer) {
  const int64_t all_blocks = images * pixel_blocks.count;
  const Index block = channels_outer ? unit % all_blocks : unit / channel_blocks;
  const Index block_in_image = images == 1 && pixel_blocks.count > 1 ? block : block % pixel_blocks.count;
  const Index start = block_in_image * pixel_blocks.size;
  return {.image = images == 1 ? 0 : block / pixel_blocks.count,
          .pixel_start = pixel_blocks.overlaps() ? Min(start, pixel_blocks.total - pixel_blocks.size) : start,
          .channel_block = channels_outer ? unit / all_blocks : unit % channel_blocks,
          .items = pixel_blocks.size};
}

UnitPosition OpenUnits::Locate(const ControlFlow& v, Index unit) const {
  const Index all_blocks = v.At(images * pixel_blocks.count());
  const Index block = channels_outer ? unit % all_blocks : unit / channel_blocks;
  const Index image = images == 1 ? 0 : block / v.At(pixel_blocks.count());
  const Index start = pixel_blocks.Start(v, block - image * v.At(pixel_blocks.count()));
  return {.image = image,
          .pixel_start = start,
          .channel_block = channels_outer ? unit / all_blocks : unit % channel_blocks,
          .items = pixel_blocks.ItemsFrom(v, start)};
}

}  // namespace hone
