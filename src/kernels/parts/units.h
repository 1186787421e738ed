// Finding a block at run time.
#pragma once

#include "src/kernels/codegen/ir.h"
#include "src/kernels/schedule/tiling.h"

namespace hone {

// Blocking::Start, as code.
inline Index StartOf(const Blocking& blocks, Index block) {
  return Min(block * blocks.size, blocks.total - blocks.size);
}

// A unit of work is a block of one image's pixels by a block of channels.
struct UnitPosition {
  Index image;
  Index pixel_start;  // In what `pixel_blocks` counts.
  Index channel_block;
};
// Neighbouring units have the same channels if `channels_outer`, and else the same pixels.
UnitPosition LocateUnit(Index unit, int64_t images, const Blocking& pixel_blocks, int64_t channel_blocks,
                        bool channels_outer);

}  // namespace hone
