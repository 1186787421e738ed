// A block's tiles and steps as read-only tables in the kernel, which spare it the divisions of a lattice.
#pragma once

#include "src/kernels/families/amx/kernel/block_input.h"
#include "src/kernels/families/amx/kernel/grid.h"

namespace hone::amx {

class BlockTables {
 public:
  BlockTables(VectorBuilder& v, const AmxPlan& plan, const BlockInput& input);

  int64_t grids() const { return CeilDiv(std::ssize(tiles_), plan_.grid_rows()); }
  int64_t GridOf(int64_t pixel) const;
  // The first pixel that no grid before has. After the last grid, the number of pixels.
  Index FirstPixelOf(Index grid) const;
  // Where GridMultiplier leaves a pixel's sums.
  Index SlotOf(Index pixel) const;

  // Calls `body` with the activations of that grid. The last may have fewer rows, and then has code of its own.
  void WithGrid(Index grid, Pointer first_window, const std::function<void(Grid)>& body) const;

 private:
  Pointer Table(const IntList& values, DType dtype) const;
  Index Entry(Pointer table, Index index) const;

  VectorBuilder& v_;
  const AmxPlan& plan_;
  const Source& source_;
  const std::vector<Lattice::Tile> tiles_;
  Pointer step_offsets_;
  Pointer tile_offsets_;
  Pointer first_pixels_;
  Pointer slots_;
};

}  // namespace hone::amx
