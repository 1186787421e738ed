#include "src/kernels/families/amx/kernel/block_tables.h"

namespace hone::amx {

BlockTables::BlockTables(VectorBuilder& v, const AmxPlan& plan, const BlockInput& input)
    : v_(v), plan_(plan), source_(input.source()), tiles_(source_.lattice.CutIntoTiles(plan.tile_pixels())) {
  IntList tile_offsets;
  IntList first_pixels;
  IntList slots;
  for (int64_t number = 0; number < std::ssize(tiles_); ++number) {
    const Lattice::Tile& tile = tiles_[number];
    const int64_t row_of_grid = number % plan.grid_rows();
    tile_offsets.push_back(tile.first_place * source_.pitch);
    if (row_of_grid == 0) first_pixels.push_back(tile.first_pixel);
    for (int64_t pixel = tile.first_pixel; pixel < tile.end_pixel; ++pixel)
      slots.push_back(row_of_grid * plan.tile_pixels() + source_.lattice.PlaceOf(pixel) - tile.first_place);
  }
  first_pixels.push_back(plan.block_pixels());
  step_offsets_ = Table(input.StepOffsets(), DType::kInt64);
  tile_offsets_ = Table(tile_offsets, DType::kInt64);
  first_pixels_ = Table(first_pixels, DType::kInt64);
  slots_ = Table(slots, DType::kUInt8);
}

Pointer BlockTables::Table(const IntList& values, DType dtype) const {
  return v_.Data(Array::FromInts(dtype, {std::ssize(values)}, values).bytes());
}

Index BlockTables::Entry(Pointer table, Index index) const {
  return v_.LoadIndex(table + index * SizeOf(DType::kInt64), DType::kInt64);
}

int64_t BlockTables::GridOf(int64_t pixel) const {
  const auto tile = std::ranges::upper_bound(tiles_, pixel, {}, &Lattice::Tile::end_pixel);
  return (tile - tiles_.begin()) / plan_.grid_rows();
}

Index BlockTables::FirstPixelOf(Index grid) const { return Entry(first_pixels_, grid); }

Index BlockTables::SlotOf(Index pixel) const { return v_.LoadIndex(slots_ + pixel, DType::kUInt8); }

void BlockTables::WithGrid(Index grid, Pointer first_window, const std::function<void(Grid)>& body) const {
  const auto with_rows = [&](int64_t rows) {
    Grid operands = {.pitch = source_.pitch, .step_offsets = step_offsets_};
    for (int64_t row = 0; row < rows; ++row)
      operands.tiles.push_back(first_window + Entry(tile_offsets_, grid * plan_.grid_rows() + row));
    body(operands);
  };
  const int64_t last_rows = std::ssize(tiles_) - (grids() - 1) * plan_.grid_rows();
  if (grids() == 1 || last_rows == plan_.grid_rows()) return with_rows(last_rows);
  v_.If(Less(grid, grids() - 1), [&] { with_rows(plan_.grid_rows()); }, [&] { with_rows(last_rows); });
}

}  // namespace hone::amx
