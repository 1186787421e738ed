// One product of a block of rows, with all three matrices in scratch memory. There they are padded to whole steps and
// vectors, so the multiplies meet no edges. The right side is in panels; here of 2 vectors, for a dot depth of 2:
//
//   panel 0   step 0   a0a1 b0b1 | c0c1 d0d1      columns a to d
//             step 1   a2a3 b2b3 | c2c3 d2d3
//   panel 1   step 0   e0e1 0 0                   the last has fewer vectors, and zeros after the last column
//             step 1   e2e3 0 0
//
// Bytes are multiplied as they are, and their zero points are taken out by a term for each column and for each row:
//
//   sum((a - za) (b - zb))  =  sum(a b)  +  (depth za zb - za sum(b))  -  zb sum(a)
#pragma once

#include "src/kernels/families/products/plan.h"
#include "src/kernels/parts/writer.h"

namespace hone::products {

// The places of one product's buffers.
struct ProductBuffers {
  // They have room for blocks of so many rows.
  ProductBuffers(const ProductsPlan& plan, const op::Products::Product& sizes, int64_t block_rows,
                 ScratchLayout& scratch);

  // From one row to the next.
  Size left_row_bytes;
  Size sums_row_bytes;

  Size left;
  Size right;
  Size sums;
  Size column_terms;
  Size row_terms;
  Size untransposed;  // One panel's columns, before they are turned.
};

class BlockProduct {
 public:
  // Without `may_fuse`, a float32 product is rounded before it is added, as in the reference.
  BlockProduct(VectorBuilder& v, const ProductsPlan& plan, const op::Products::Product& product, DType left_type,
               const ProductBuffers& buffers, Pointer scratch, bool may_fuse);

  // All calls of Multiply are within `body`.
  static void WithTiles(VectorBuilder& v, const ProductsPlan& plan, const std::function<void()>& body);

  // In this order. The right side stays for later blocks.
  void PackRight(Pointer matrix);
  void StoreLeft(Index row, Index start, Vec values);
  void FinishLeftRow(Index row);
  // The first so many, where the others are not needed. Only for float32.
  struct Needed {
    std::optional<Index> depth;
    std::optional<Index> columns;
  };
  // REQUIRES: a number of rows that is not known is a multiple of RowGranule.
  void Multiply(Index rows, const Needed& needed);
  // Lanes from `count` on are 0.
  Vec LoadSums(Index row, Index start, Index count, int64_t lanes);

  static int64_t RowGranule(const ProductsPlan& plan);
  Index depth() const { return depth_; }
  Index columns() const { return columns_; }

 private:
  bool on_bytes() const { return IsByte(multiply_.operand); }
  DType right_operand() const { return on_bytes() ? DType::kInt8 : multiply_.operand; }
  DType sum_type() const { return IsFloat(multiply_.operand) ? DType::kFloat32 : DType::kInt32; }
  int64_t operand_bytes() const { return SizeOf(multiply_.operand); }
  Index steps() const { return padded_depth_ / multiply_.depth; }
  int64_t vector_elements() const { return lanes_ * multiply_.depth; }
  int64_t vector_bytes() const { return vector_elements() * operand_bytes(); }
  Pointer Left(Index row) const { return scratch_ + (row * v_.At(buffers_.left_row_bytes) + v_.At(buffers_.left)); }
  Pointer Sums(Index row, Index column) const {
    return scratch_ + (row * v_.At(buffers_.sums_row_bytes) + column * 4 + v_.At(buffers_.sums));
  }
  Pointer Panel(Index first_column) const {
    return scratch_ + (first_column * (padded_depth_ * operand_bytes()) + v_.At(buffers_.right));
  }
  Pointer ColumnTerms(Index column) const { return scratch_ + (column * 4 + v_.At(buffers_.column_terms)); }

  Vec ToOperand(Vec values, int side, DType operand);
  void ZeroAfterDepth(Pointer row, int64_t granule);
  void PackColumns(Pointer matrix, Index first_column, int64_t vectors);
  void PackRows(Pointer matrix, Index first_column, int64_t vectors);
  void SumColumns(Index first_column, int64_t vectors);
  Vec Accumulate(Vec sums, Vec left, Vec right);
  void MultiplyRegisterTile(Index first_row, int64_t rows, Index first_column, int64_t vectors, Index first_step,
                            Index count, bool continues);
  void MultiplyVectors(Index rows, Index first_column, int64_t vectors, Index all_steps);
  void MultiplyTiles(Index rows, Index first_column, int64_t vectors);

  VectorBuilder& v_;
  const ProductsPlan& plan_;
  const op::Products::Product& product_;
  const SizeList& right_strides_;
  const ProductBuffers& buffers_;
  Pointer scratch_;
  bool may_fuse_;
  // Its float32 sums must be the reference's, and may be longer than one of that's runs.
  bool sums_in_runs_;
  hone::Multiply multiply_;  // On vectors.
  int64_t lanes_;
  Index depth_;
  Index padded_depth_;
  Index columns_;
  std::array<int64_t, 2> operand_zero_points_ = {};  // Those that are left in the operands.
};

}  // namespace hone::products
