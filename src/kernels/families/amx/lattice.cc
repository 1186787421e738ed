#include "src/kernels/families/amx/lattice.h"

#include <algorithm>

#include "src/base/status.h"

namespace hone::amx {

std::vector<Lattice::Tile> Lattice::CutIntoTiles(int64_t tile_places) const {
  HONE_CHECK(row_places >= columns && tile_places >= 1 && tile_places <= pixels());
  const auto pixels_before = [&](int64_t place) {
    return place / row_places * columns + std::min(place % row_places, columns);
  };
  const int64_t end_place = PlaceOf(pixels() - 1) + 1;
  std::vector<Tile> tiles;
  for (int64_t pixel = 0; pixel < pixels(); pixel = tiles.back().end_pixel) {
    const int64_t first_place = std::min(PlaceOf(pixel), end_place - tile_places);
    tiles.push_back({first_place, pixel, pixels_before(first_place + tile_places)});
  }
  return tiles;
}

}  // namespace hone::amx
