// A tile's rows are equally far apart in memory. So are the windows of an output row, and those of the next row go on
// after a gap (.), whose sums are computed and dropped. For 3 rows of 5 pixels, and tiles of 8:
//
//   place    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18
//   pixel    0 1 2 3 4 . . 5 6 7  8  9  .  . 10 11 12 13 14
//            [    tile 0   ] [       tile 1     ]
//                                   [        tile 2       ]    moved back, so that it reads nothing past the last pixel
#pragma once

#include "src/model/graph/tensor_type.h"

namespace hone::amx {

struct Lattice {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t row_places = 1;

  int64_t pixels() const { return rows * columns; }
  int64_t PlaceOf(int64_t pixel) const { return pixel / columns * row_places + pixel % columns; }

  struct Tile {
    int64_t first_place;
    // The pixels that no tile before it has.
    int64_t first_pixel;
    int64_t end_pixel;
  };
  // As few as cover all pixels.
  std::vector<Tile> CutIntoTiles(int64_t tile_places) const;
};

}  // namespace hone::amx
