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
  Index items;  // Of those, in the block.
};
// Neighbouring units have the same channels if `channels_outer`, and else the same pixels.
UnitPosition LocateUnit(Index unit, int64_t images, const Blocking& pixel_blocks, int64_t channel_blocks,
                        bool channels_outer);

// A number of items that is known only at run time, in blocks of at most `most` that are as even as whole granules
// allow. No block is moved back; the last is shorter.
//
//   total 13, most 12, granule 4:    [0 1 2 3 4 5 6 7] [8 9 10 11 12]
struct OpenBlocking {
  Size total;
  int64_t most;
  int64_t granule = 1;  // It divides `most`.

  // For buffers that have room for only `most`, which the granule need not divide.
  static OpenBlocking Within(const Size& total, int64_t most, int64_t granule) {
    return {total, most, most % granule == 0 ? granule : most};
  }

  Size count() const { return CeilDivide(total, most); }
  Size size() const { return granule == most ? most : RoundedUp(CeilDivide(total, count()), granule); }
  Index Start(const ControlFlow& v, Index block) const { return block * v.At(size()); }
  Index ItemsFrom(const ControlFlow& v, Index start) const { return Min(v.At(total) - start, v.At(size())); }
};

// The same units for a kernel with open images.
struct OpenUnits {
  Size images;
  OpenBlocking pixel_blocks;
  int64_t channel_blocks = 1;
  bool channels_outer = false;

  Size count() const { return images * pixel_blocks.count() * channel_blocks; }
  UnitPosition Locate(const ControlFlow& v, Index unit) const;
};

}  // namespace hone
