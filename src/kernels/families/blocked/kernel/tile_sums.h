// A channel tile's blocks on AMX. Each block has scales of its own, so its sums must leave the tile registers at once.
// While one block's are scaled and added to the totals, which stay in vector registers, the next is multiplied:
//
//   tiles      block 0   block 1   block 2   block 3
//   vectors              block 0   block 1   block 2   block 3
//
// The sums are exact and the totals are added in the same order as on vectors, so the bytes are the same.
#pragma once

#include "src/kernels/families/blocked/kernel/packing.h"
#include "src/kernels/families/blocked/kernel/staged_rows.h"

namespace hone::blocked {

class TileSums {
 public:
  TileSums(const KernelSpec& spec, const StagedRows& rows, ScratchLayout& layout);

  // The offset in scratch memory of one vector's weights for a dot step. They are int8, less their zero points.
  Index Weights(Index vector, Index step) const;
  // Adds to the totals of so many tiles of rows. `packed` is the channel tile, whose weights are in their places.
  void Emit(VectorBuilder& v, Pointer scratch, Pointer packed, Pointer totals, Index row_tiles) const;

 private:
  // The rows and the channels of one tile of sums.
  struct Square {
    Pointer scratch;
    Pointer packed;
    Index first_row;
    Index vector;
  };

  void Multiply(VectorBuilder& v, const Square& square, Index block, int64_t slot) const;
  void AddScaled(VectorBuilder& v, const Square& square, Index block, int64_t slot, Vecs& totals) const;

  const BlockedPlan& plan_;
  const BlockedLayout layout_;
  const StagedRows& rows_;
  const int64_t depth_;  // Of one multiply.
  const int64_t weights_;
  const int64_t sums_;
};

}  // namespace hone::blocked
