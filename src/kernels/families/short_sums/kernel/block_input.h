// Where the pixels of a block find their inputs, each pixel's as one row. A 1x1 layer's lie in its input. Any other's
// are gathered from a padded copy of the block's input rows.
#pragma once

#include "src/kernels/codegen/module.h"
#include "src/kernels/families/short_sums/kernel/split.h"
#include "src/kernels/families/short_sums/plan.h"
#include "src/kernels/parts/matrix_blocks.h"

namespace hone::short_sums {

class BlockInput {
 public:
  static Size PaddedBytes(const KernelSpec& spec);
  static int64_t GatheredBytes(const ShortSumsPlan& plan);

  BlockInput(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments, const MatrixBlocks& blocks,
             const UnitPosition& unit, Pointer padded, Pointer gathered);

  Index pixels() const { return pixels_; }
  // Of what the rows hold.
  DType dtype() const;

  // This comes before the others.
  void CopyWithPadding();
  // As Split::Choose takes it.
  Vecs Sample(Index group);
  // Those of a whole register tile, from pixel `first` on. Pixels after the block's last repeat it.
  std::vector<Pointer> RowsOfTile(Index group, Index first);

 private:
  Pointer Window(Index group, Index pixel) const;
  void Gather(Pointer window, Pointer to);

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const Task& task_;
  const ShortSumsPlan& plan_;
  const KernelArguments& arguments_;
  const MatrixBlocks& blocks_;
  const UnitPosition unit_;
  const Pointer padded_;
  const Pointer gathered_;
  const Index rows_;
  const Index columns_;
  const Index pixels_;
  const Index padded_row_bytes_;
};

}  // namespace hone::short_sums
