#include "src/kernels/codegen/copies.h"

#include "src/base/arithmetic.h"

namespace hone {
namespace {

// Up to this many rows or columns, one shuffle weaves or unweaves them all.
constexpr int64_t kFew = 4;

Pointer At(const Matrix& matrix, Index row, Index column) {
  return matrix.start + (row * matrix.stride + column) * SizeOf(matrix.dtype);
}

// Bools move as the bytes that they are stored as.
DType Movable(DType dtype) { return dtype == DType::kBool ? DType::kUInt8 : dtype; }

// The widest tile that is worth having for so many elements.
int64_t TileFor(Index count, int64_t widest) {
  return PowerOfTwoUpTo(count.known() ? std::min(count.constant, widest) : widest);
}

void Weave(VectorBuilder& v, const Matrix& from, int64_t rows, Index columns, const Matrix& to) {
  v.ForOverlappingTiles(columns, TileFor(columns, 32 / SizeOf(from.dtype)), [&](Index column, int64_t count) {
    Vecs parts;
    IntList picks;
    for (int64_t row = 0; row < rows; ++row)
      parts.push_back(v.ToOperand(v.Load(At(from, row, column), from.dtype, count), to.dtype));
    for (int64_t i = 0; i < rows * count; ++i) picks.push_back(i % rows * count + i / rows);
    v.Store(At(to, column, 0), v.Shuffle(v.Concat(parts), picks));
  });
}

void Unweave(VectorBuilder& v, const Matrix& from, Index rows, int64_t columns, const Matrix& to) {
  v.ForOverlappingTiles(rows, TileFor(rows, 32 / SizeOf(from.dtype)), [&](Index row, int64_t count) {
    const Vec block = v.Load(At(from, row, 0), from.dtype, count * columns);
    for (int64_t column = 0; column < columns; ++column) {
      IntList picks;
      for (int64_t i = 0; i < count; ++i) picks.push_back(i * columns + column);
      v.Store(At(to, column, row), v.ToOperand(v.Shuffle(block, picks), to.dtype));
    }
  });
}

// Zipping the upper half of the rows with the lower half, log2(side) times over, transposes a square.
void TransposeSquare(VectorBuilder& v, const Matrix& from, Index row, Index column, int64_t side, const Matrix& to) {
  Vecs square;
  const Pointer corner = At(from, row, column);
  for (int64_t i = 0; i < side; ++i)
    square.push_back(v.Load(corner + from.stride * (i * SizeOf(from.dtype)), from.dtype, side));
  for (int64_t round = 1; round < side; round *= 2) {
    Vecs zipped;
    for (int64_t i = 0; i < side / 2; ++i)
      std::ranges::copy(v.Interleave({square[i], square[i + side / 2]}), std::back_inserter(zipped));
    square = zipped;
  }
  const Pointer target = At(to, column, row);
  for (int64_t i = 0; i < side; ++i)
    v.Store(target + to.stride * (i * SizeOf(to.dtype)), v.ToOperand(square[i], to.dtype));
}

// Two squares of 4 by 4 cells of 4 bytes, one above the other, in the halves of 32-byte vectors.
void TransposeTwoSquares(VectorBuilder& v, const Matrix& from, Index row, Index column, const Matrix& to) {
  const Pointer corner = At(from, row, column);
  const auto load = [&](int64_t i) { return v.Load(corner + from.stride * (i * 4), from.dtype, 4); };
  Vecs rows;
  for (int64_t i = 0; i < 4; ++i) rows.push_back(v.Concat({load(i), load(i + 4)}));
  const Pointer target = At(to, column, row);
  for (int64_t half = 0; half < 2; ++half) {
    const IntList cells = half == 0 ? IntList{0, 8, 1, 9, 4, 12, 5, 13} : IntList{2, 10, 3, 11, 6, 14, 7, 15};
    const Vec upper = v.Shuffle(rows[0], rows[1], cells);
    const Vec lower = v.Shuffle(rows[2], rows[3], cells);
    v.Store(target + to.stride * (2 * half * 4), v.Shuffle(upper, lower, {0, 1, 8, 9, 4, 5, 12, 13}));
    v.Store(target + to.stride * ((2 * half + 1) * 4), v.Shuffle(upper, lower, {2, 3, 10, 11, 6, 7, 14, 15}));
  }
}

// A whole cache line of each target row is written at a time, and the source's rows are read from end to end.
void TransposeInStrips(VectorBuilder& v, const Matrix& from, int64_t rows, Index columns, const Matrix& to) {
  v.ForOverlappingTiles(rows, rows < 16 ? 8 : 16, [&](Index row, int64_t height) {
    v.For(CeilDiv(columns, 4), [&](Index i) {
      for (int64_t done = 0; done < height; done += 8)
        TransposeTwoSquares(v, from, row + done, Min(i * 4, columns - 4), to);
    });
  });
}

void TransposeSquares(VectorBuilder& v, const Matrix& from, Index rows, Index columns, const Matrix& to) {
  const int64_t side = TileFor(rows, TileFor(columns, std::min<int64_t>(16 / SizeOf(from.dtype), 8)));
  // The last square is moved back over its neighbour.
  const auto for_each_start = [&](Index extent, const std::function<void(Index)>& body) {
    if (extent.known()) return v.ForOverlappingTiles(extent, side, [&](Index start, int64_t) { body(start); });
    v.For(CeilDiv(extent, side), [&](Index i) { body(Min(i * side, extent - side)); });
  };
  const bool takes_strips = side == 4 && SizeOf(from.dtype) == 4 && from.dtype == to.dtype && v.vector_bytes() >= 32 &&
                            rows.known() && rows.constant >= 8;
  const auto by_squares = [&] {
    if (takes_strips) return TransposeInStrips(v, from, rows.constant, columns, to);
    for_each_start(columns, [&](Index column) {
      for_each_start(rows, [&](Index row) { TransposeSquare(v, from, row, column, side, to); });
    });
  };
  const auto by_elements = [&] {
    v.For(columns,
          [&](Index column) { v.For(rows, [&](Index row) { TransposeSquare(v, from, row, column, 1, to); }); });
  };
  v.If(Either(Less(rows, side), Less(columns, side)), by_elements, by_squares);
}

bool Is(Index index, int64_t value) { return index.known() && index.constant == value; }
bool IsNone(Index count) { return count.known() && count.constant <= 0; }

}  // namespace

void EmitCopy(VectorBuilder& v, Pointer from, DType from_type, Index count, Pointer to, DType to_type) {
  if (IsNone(count)) return;
  v.ForOverlappingTiles(count, TileFor(count, v.vector_bytes() / SizeOf(to_type)), [&](Index i, int64_t lanes) {
    v.Store(to + i * SizeOf(to_type),
            v.ToOperand(v.Load(from + i * SizeOf(from_type), Movable(from_type), lanes), Movable(to_type)));
  });
}

void EmitFill(VectorBuilder& v, Pointer pattern, int64_t period, Pointer to, Index bytes) {
  if (IsNone(bytes)) return;
  const int64_t width = TileFor(bytes, v.vector_bytes());
  const Vec filling = v.LoadRepeated(pattern, DType::kUInt8, std::min(period, width), width);
  if (bytes.known()) return v.ForOverlappingTiles(bytes, width, [&](Index i, int64_t) { v.Store(to + i, filling); });
  v.ForTiles(bytes / period, width / period,
             [&](Index i, int64_t periods) { v.Store(to + i * period, v.Resize(filling, periods * period)); });
}

// Gather instructions are no faster than this on most CPUs.
void EmitGather(VectorBuilder& v, Pointer from, DType dtype, Pointer places, Index count, Pointer to) {
  constexpr int64_t kUnroll = 8;
  v.ForTiles(count, kUnroll, [&](Index first, int64_t size) {
    for (int64_t i = 0; i < size; ++i) {
      const Index place = v.LoadIndex(places + (first + i) * 4, DType::kInt32);
      v.Store(to + (first + i) * SizeOf(dtype), v.Load(from + place * SizeOf(dtype), Movable(dtype), 1));
    }
  });
}

void EmitTranspose(VectorBuilder& v, const Matrix& from, Index rows, Index columns, const Matrix& to) {
  if (IsNone(rows) || IsNone(columns)) return;
  const Matrix source = {from.start, Movable(from.dtype), from.stride};
  const Matrix target = {to.start, Movable(to.dtype), to.stride};
  if (Is(rows, 1) && Is(to.stride, 1)) return EmitCopy(v, from.start, from.dtype, columns, to.start, to.dtype);
  if (Is(columns, 1) && Is(from.stride, 1)) return EmitCopy(v, from.start, from.dtype, rows, to.start, to.dtype);
  if (rows.known() && rows.constant <= kFew && Is(to.stride, rows.constant))
    return Weave(v, source, rows.constant, columns, target);
  if (columns.known() && columns.constant <= kFew && Is(from.stride, columns.constant))
    return Unweave(v, source, rows, columns.constant, target);
  TransposeSquares(v, source, rows, columns, target);
}

}  // namespace hone
