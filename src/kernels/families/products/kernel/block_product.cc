#include "src/kernels/families/products/kernel/block_product.h"

#include "src/kernels/codegen/copies.h"
#include "src/kernels/codegen/reduction.h"
#include "src/kernels/codegen/row_chain.h"
#include "src/kernels/codegen/tiles.h"

namespace hone::products {
namespace {

// Rows that are a large power of two apart would compete for the same sets of the cache.
Size RowBytes(const Size& bytes) {
  constexpr int64_t kCrowdedStride = 512;
  if (!bytes.known()) return (FloorDivide(CeilDivide(bytes, kAlignment), 2) * 2 + 1) * kAlignment;
  const int64_t lines = RoundUp(bytes.known_value(), kAlignment);
  return lines % kCrowdedStride == 0 ? lines + kAlignment : lines;
}

int64_t DepthGranule(const ProductsPlan& plan) { return plan.on_tiles() ? kTileRowBytes : plan.dot.depth; }

}  // namespace

ProductBuffers::ProductBuffers(const ProductsPlan& plan, const op::Products::Product& sizes, int64_t block_rows,
                               ScratchLayout& scratch)
    : sums_row_bytes(RowBytes(RoomForRow(sizes.columns) * 4)) {
  const int64_t rows = RoundUp(block_rows, plan.on_tiles() ? kTileRows : 1);
  const Size column_bytes = RoundedUp(RoomForRow(sizes.depth), DepthGranule(plan)) * SizeOf(plan.dot.operand());
  // After a depth that is not known, a whole vector is stored.
  const int64_t slack = sizes.depth.known() ? 0 : kAlignment;
  left_row_bytes = RowBytes(column_bytes + slack);
  left = scratch.ReserveAnywhere(rows * left_row_bytes);
  right = scratch.ReserveAnywhere(RoundedUp(RoomForRow(sizes.columns), plan.dot.lanes) * column_bytes);
  sums = scratch.ReserveAnywhere(rows * sums_row_bytes);
  column_terms = scratch.ReserveAnywhere(sums_row_bytes);
  row_terms = scratch.ReserveAnywhere(rows * 4);
  untransposed =
      scratch.ReserveAnywhere(sizes.right.strides.back() == 1 ? 0 : plan.panel_columns() * column_bytes + slack);
}

BlockProduct::BlockProduct(VectorBuilder& v, const ProductsPlan& plan, const op::Products::Product& product,
                           DType left_type, const ProductBuffers& buffers, Pointer scratch, bool may_fuse)
    : v_(v),
      plan_(plan),
      product_(product),
      right_strides_(product.right.strides),
      buffers_(buffers),
      scratch_(scratch),
      may_fuse_(may_fuse),
      sums_in_runs_(IsFloat(left_type) && !may_fuse && product.depth.most() > op::MatMul::kTermsInARun),
      multiply_(plan.on_tiles() ? kVpdpbusd : plan.dot.multiply),
      lanes_(plan.dot.lanes),
      depth_(v.At(product.depth)),
      padded_depth_(RoundUp(depth_, DepthGranule(plan))),
      columns_(v.At(product.columns)) {
  if (!on_bytes()) return;
  operand_zero_points_ = {product.zero_points[0] + SignShift(left_type, multiply_.operand),
                          product.zero_points[1] + SignShift(product.right.dtype, right_operand())};
}

// Where a library falls back from tiles, half of one fits the registers.
int64_t BlockProduct::RowGranule(const ProductsPlan& plan) {
  return plan.on_tiles() ? kTileRows / 2 : plan.schedule.tile_pixels();
}

void BlockProduct::WithTiles(VectorBuilder& v, const ProductsPlan& plan, const std::function<void()>& body) {
  if (!plan.on_tiles() || !v.isa().has_tiles()) return body();
  Tiles::Shapes shapes;
  shapes.fill({kTileRows, kTileRowBytes});
  Tiles::Use(v, shapes, body);
}

// Wider operands have room for the value less its zero point.
Vec BlockProduct::ToOperand(Vec values, int side, DType operand) {
  if (IsByte(operand) || IsFloat(operand)) return v_.ToOperand(values, operand);
  return v_.Sub(v_.Convert(values, operand), v_.Splat(operand, Real(product_.zero_points[side]), values.lanes));
}

// Up to the next multiple of `granule` elements, at least.
void BlockProduct::ZeroAfterDepth(Pointer row, int64_t granule) {
  const int64_t elements = depth_.known() ? RoundUp(depth_.constant, granule) - depth_.constant : granule;
  if (elements > 0) v_.Store(row + depth_ * operand_bytes(), v_.Splat(DType::kUInt8, 0, elements * operand_bytes()));
}

// For a matrix whose columns are contiguous, as keys are. A step of a column moves as one cell.
void BlockProduct::PackColumns(Pointer matrix, Index first_column, int64_t vectors) {
  const DType stored = product_.right.dtype;
  const Pointer staged = scratch_ + v_.At(buffers_.untransposed);
  const Index column_bytes = padded_depth_ * operand_bytes();
  v_.For(vectors * lanes_, [&](Index i) {
    // Columns after the last repeat it, and their sums are never read.
    const Index column = Min(first_column + i, columns_ - 1);
    const Pointer from = matrix + column * v_.At(right_strides_.back() * SizeOf(stored));
    const Pointer to = staged + i * column_bytes;
    v_.ForTiles(depth_, v_.vector_bytes() / operand_bytes(), [&](Index start, int64_t count) {
      v_.Store(to + start * operand_bytes(),
               ToOperand(v_.Load(from + start * SizeOf(stored), stored, count), 1, right_operand()));
    });
    ZeroAfterDepth(to, DepthGranule(plan_));
  });
  const DType cell = multiply_.depth * operand_bytes() == 4 ? DType::kInt32 : DType::kInt16;
  EmitTranspose(v_, {staged, cell, steps()}, vectors * lanes_, steps(), {Panel(first_column), cell, vectors * lanes_});
}

// For a matrix whose rows are contiguous, as values are. The rows of a step are woven together.
void BlockProduct::PackRows(Pointer matrix, Index first_column, int64_t vectors) {
  const DType stored = product_.right.dtype;
  const Index row_stride = v_.At(right_strides_[right_strides_.size() - 2]);
  const bool is_whole = columns_.known() && columns_.constant % lanes_ == 0;
  const Index last_count = is_whole ? lanes_ : Min(columns_ - (first_column + (vectors - 1) * lanes_), lanes_);
  const int64_t depth = multiply_.depth;
  IntList weave;
  for (int64_t i = 0; i < vector_elements(); ++i) weave.push_back(i % depth * lanes_ + i / depth);
  const auto pack_step = [&](Index step, int64_t rows) {
    for (int64_t vector = 0; vector < vectors; ++vector) {
      const Index count = vector + 1 < vectors ? lanes_ : last_count;
      Vecs parts(depth, v_.Splat(right_operand(), 0, lanes_));
      for (int64_t row = 0; row < rows; ++row) {
        const Index element = (step * depth + row) * row_stride + first_column + vector * lanes_;
        parts[row] =
            ToOperand(v_.LoadSome(matrix + element * SizeOf(stored), stored, count, lanes_), 1, right_operand());
      }
      v_.Store(Panel(first_column) + (step * vectors + vector) * vector_bytes(), v_.Shuffle(v_.Concat(parts), weave));
    }
  };
  v_.ForTilesAndRest(depth_, depth, [&](Index first_row, int64_t rows) { pack_step(first_row / depth, rows); });
  v_.For(CeilDiv(depth_, depth), steps(), [&](Index step) { pack_step(step, 0); });
}

void BlockProduct::SumColumns(Index first_column, int64_t vectors) {
  const auto [left_zero_point, right_zero_point] = operand_zero_points_;
  Vecs sums(vectors, v_.Splat(sum_type(), 0, lanes_));
  if (left_zero_point != 0) {
    const Vec zero_points = v_.Splat(multiply_.operand, Real(left_zero_point), vector_elements());
    sums = v_.ForCarrying(0, steps(), sums, [&](Index step, Vecs carried) {
      for (int64_t i = 0; i < vectors; ++i) {
        const Pointer right = Panel(first_column) + (step * vectors + i) * vector_bytes();
        carried[i] = Accumulate(carried[i], zero_points, v_.Load(right, right_operand(), vector_elements()));
      }
      return carried;
    });
    const Vec both = v_.SplatIndex(depth_ * (left_zero_point * right_zero_point), sum_type(), lanes_);
    for (Vec& sum : sums) sum = v_.Sub(both, sum);
  }
  for (int64_t i = 0; i < vectors; ++i) v_.Store(ColumnTerms(first_column + i * lanes_), sums[i]);
}

void BlockProduct::PackRight(Pointer matrix) {
  v_.ForTilesAndRest(CeilDiv(columns_, lanes_), plan_.schedule.tile_vectors(), [&](Index first, int64_t vectors) {
    right_strides_.back() == 1 ? PackRows(matrix, first * lanes_, vectors)
                               : PackColumns(matrix, first * lanes_, vectors);
    SumColumns(first * lanes_, vectors);
  });
}

void BlockProduct::StoreLeft(Index row, Index start, Vec values) {
  v_.Store(Left(row) + start * operand_bytes(), ToOperand(values, 0, multiply_.operand));
}

void BlockProduct::FinishLeftRow(Index row) {
  const int64_t right_zero_point = operand_zero_points_[1];
  // Padding meets zeros on the right, so it matters only in the row's own sum.
  if (right_zero_point == 0) return;
  const Index vectors = CeilDiv(depth_, vector_elements());
  ZeroAfterDepth(Left(row), vector_elements());
  const Vec ones = v_.Splat(right_operand(), 1, vector_elements());
  const Vecs sums = v_.ForCarrying(0, vectors, {v_.Splat(sum_type(), 0, lanes_)}, [&](Index i, Vecs carried) {
    return Vecs{
        Accumulate(carried[0], v_.Load(Left(row) + i * vector_bytes(), multiply_.operand, vector_elements()), ones)};
  });
  v_.Store(scratch_ + (row * 4 + v_.At(buffers_.row_terms)),
           v_.Mul(v_.Fold(Opcode::kAdd, sums[0]), v_.Splat(sum_type(), Real(-right_zero_point), 1)));
}

Vec BlockProduct::LoadSums(Index row, Index start, Index count, int64_t lanes) {
  // A row of sums is padded to whole cache lines.
  Vec sums = v_.Load(Sums(row, start), sum_type(), lanes);
  if (operand_zero_points_[1] != 0)
    sums = v_.Add(sums, v_.LoadRepeated(scratch_ + (row * 4 + v_.At(buffers_.row_terms)), sum_type(), 1, lanes));
  return v_.KeepFirst(sums, count, v_.Splat(sum_type(), 0, lanes));
}

Vec BlockProduct::Accumulate(Vec sums, Vec left, Vec right) {
  if (IsFloat(sums.dtype) && !may_fuse_) return v_.Add(sums, v_.Mul(left, right));
  return v_.MultiplyAccumulate(multiply_, sums, left, right);
}

// Steps are taken in order whatever the schedule, so a float32 result does not depend on it.
void BlockProduct::MultiplyRegisterTile(Index first_row, int64_t rows, Index first_column, int64_t vectors,
                                        Index first_step, Index count, bool continues) {
  const Pointer first_sums = Sums(first_row, first_column);
  const auto sums_of = [&](int64_t i) {
    return first_sums + (v_.At(i / vectors * buffers_.sums_row_bytes) + i % vectors * lanes_ * 4);
  };
  Vecs sums;
  for (int64_t i = 0; i < rows * vectors; ++i)
    sums.push_back(
        v_.Load(continues ? sums_of(i) : ColumnTerms(first_column + i % vectors * lanes_), sum_type(), lanes_));
  const int64_t step_bytes = multiply_.depth * operand_bytes();
  const Pointer first_left = Left(first_row) + first_step * step_bytes;
  const Pointer first_right = Panel(first_column) + first_step * (vectors * vector_bytes());
  const auto take_step = [&](Index step, Vecs carried) {
    const Pointer left = first_left + step * step_bytes;
    const Pointer right = first_right + step * (vectors * vector_bytes());
    Vecs held;
    for (int64_t i = 0; i < vectors; ++i)
      held.push_back(v_.Load(right + i * vector_bytes(), right_operand(), vector_elements()));
    for (int64_t row = 0; row < rows; ++row) {
      const Vec repeated = v_.LoadRepeated(left + v_.At(row * buffers_.left_row_bytes), multiply_.operand,
                                           multiply_.depth, vector_elements());
      const std::span<Vec> own = std::span(carried).subspan(row * vectors, vectors);
      if (IsFloat(sum_type())) {
        for (int64_t i = 0; i < vectors; ++i) own[i] = Accumulate(own[i], repeated, held[i]);
      } else {
        v_.MultiplyRow(multiply_, own, repeated, held);
      }
    }
    return carried;
  };
  if (sums_in_runs_) {  // They start from 0, since floats have no zero points and this is their only pass.
    const std::vector<Total> totals(sums.size(), {Reduction(op::Reduce::kSum), sum_type(), lanes_});
    sums = ForReducing(v_, count, /*most=*/INT64_MAX, totals, take_step, op::MatMul::kTermsInARun);
  } else {
    sums = v_.ForCarrying(0, count, sums, take_step);
  }
  for (int64_t i = 0; i < rows * vectors; ++i) v_.Store(sums_of(i), sums[i]);
}

void BlockProduct::MultiplyVectors(Index rows, Index first_column, int64_t vectors, Index all_steps) {
  const int64_t granule = RowGranule(plan_);
  // A narrow panel leaves registers for more rows. That is not worth more code for each width that it may have.
  const int64_t taller = columns_.known() ? plan_.schedule.tile_vectors() / vectors : 1;
  const auto pass = [&](Index first_step, Index count, bool continues) {
    const auto tile = [&](Index first_row, int64_t height) {
      MultiplyRegisterTile(first_row, height, first_column, vectors, first_step, count, continues);
    };
    if (rows.known()) return v_.ForTiles(rows, granule * taller, tile);
    v_.ForTiles(rows / granule, taller,
                [&](Index first, int64_t granules) { tile(first * granule, granules * granule); });
  };
  const int64_t wanted = plan_.schedule.block_depth() / multiply_.depth;
  if (wanted == 0 || sums_in_runs_ || (all_steps.known() && wanted >= all_steps.constant))
    return pass(0, all_steps, /*continues=*/false);
  // The first pass takes what is left over, so that the others are all alike.
  const Index first_steps = (all_steps - 1) % wanted + 1;
  pass(0, first_steps, /*continues=*/false);
  v_.For((all_steps - first_steps) / wanted,
         [&](Index i) { pass(i * wanted + first_steps, wanted, /*continues=*/true); });
}

// Registers 0 to 3 hold sums, 4 and 5 the left side, and 6 and 7 the right.
void BlockProduct::MultiplyTiles(Index rows, Index first_column, int64_t vectors) {
  constexpr int64_t kFirstLeft = kGridSide * kGridSide;
  constexpr int64_t kFirstRight = kFirstLeft + kGridSide;
  Tiles tiles(v_);
  v_.ForTiles(CeilDiv(rows, kTileRows), kGridSide, [&](Index first_tile, int64_t grid_rows) {
    const auto for_each_tile = [&](const std::function<void(int64_t sums, int64_t row, int64_t column)>& body) {
      for (int64_t sums = 0; sums < grid_rows * vectors; ++sums) body(sums, sums / vectors, sums % vectors);
    };
    const auto row_of = [&](int64_t row) { return (first_tile + row) * kTileRows; };
    for_each_tile([&](int64_t sums, int64_t, int64_t column) {
      tiles.Load(sums, ColumnTerms(first_column + column * lanes_), /*stride=*/0);
    });
    v_.For(padded_depth_ / kTileRowBytes, [&](Index step) {
      const Pointer right = Panel(first_column) + step * (kTileRows * vectors * kTileRowBytes);
      for_each_tile([&](int64_t sums, int64_t row, int64_t column) {
        if (column == 0)
          tiles.Load(kFirstLeft + row, Left(row_of(row)) + step * kTileRowBytes, v_.At(buffers_.left_row_bytes));
        if (row == 0) tiles.Load(kFirstRight + column, right + column * kTileRowBytes, vectors * kTileRowBytes);
        tiles.Multiply(sums, kFirstLeft + row, kFirstRight + column);
      });
    });
    for_each_tile([&](int64_t sums, int64_t row, int64_t column) {
      tiles.Store(sums, Sums(row_of(row), first_column + column * lanes_), v_.At(buffers_.sums_row_bytes));
    });
  });
}

void BlockProduct::Multiply(Index rows, const Needed& needed) {
  HONE_CHECK(IsFloat(sum_type()) || (!needed.depth && !needed.columns));
  const bool has_tiles = plan_.on_tiles() && v_.isa().has_tiles();
  v_.ForTilesAndRest(CeilDiv(columns_, lanes_), plan_.schedule.tile_vectors(), [&](Index first, int64_t vectors) {
    v_.If(needed.columns ? Less(first * lanes_, *needed.columns) : Condition(), [&] {
      has_tiles ? MultiplyTiles(rows, first * lanes_, vectors)
                : MultiplyVectors(rows, first * lanes_, vectors, needed.depth.value_or(steps()));
    });
  });
}

}  // namespace hone::products
