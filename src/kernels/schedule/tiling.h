// Ways to cut an axis into pieces.
#pragma once

#include <algorithm>

#include "src/base/arithmetic.h"
#include "src/kernels/task/task.h"

namespace hone {

// `total` items in equal blocks. The last block is moved back to end with the last item, so that one piece of code
// serves all; it does again a few items of the block before it.
//
//   total 10, size 4, count 3:   0 1 2 3 4 5 6 7 8 9
//                                [  0  ] [  1  ]
//                                            [  2  ]
struct Blocking {
  int64_t total = 1;
  int64_t size = 1;
  int64_t count = 1;

  // Blocks of at most `limit` granules, as even as can be; a limit of 0 is none.
  static Blocking Make(int64_t total, int64_t limit, int64_t granule = 1) {
    const int64_t granules = CeilDiv(total, granule);
    const int64_t count = limit == 0 ? 1 : CeilDiv(granules, limit);
    return {total, std::min(CeilDiv(granules, count) * granule, total), count};
  }
  // Blocks of just this size.
  static Blocking OfSize(int64_t total, int64_t size) {
    HONE_CHECK(size <= total);
    return {total, size, CeilDiv(total, size)};
  }

  int64_t Start(int64_t block) const { return std::min(block * size, total - size); }
  bool overlaps() const { return count * size != total; }
  // The work that is done, over that which is needed.
  double repeats() const { return Ratio(count * size, total); }
};

// Output channels in tiles of whole vectors, and perhaps one smaller tile.
struct ChannelTiling {
  int64_t tile = 0;
  int64_t full_tiles = 0;
  int64_t rest = 0;

  static ChannelTiling Make(int64_t channels, int64_t tile) { return {tile, channels / tile, channels % tile}; }
  int64_t tiles() const { return full_tiles + (rest > 0 ? 1 : 0); }
  int64_t channels() const { return full_tiles * tile + rest; }
};

// How many inputs along this axis, padding included, so many neighbouring outputs read.
inline int64_t InputsFor(const Task::Axis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride() + ToWindow(axis).extent();
}

}  // namespace hone
