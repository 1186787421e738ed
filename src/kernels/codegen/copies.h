// Loops that move elements. Where the two types differ, each element goes through VectorBuilder::ToOperand.
#pragma once

#include "src/kernels/codegen/vector_builder.h"

namespace hone {

// A matrix whose rows are contiguous and `stride` elements apart.
struct Matrix {
  Pointer start;
  DType dtype;
  Index stride;
};

void EmitCopy(VectorBuilder& v, Pointer from, DType from_type, Index count, Pointer to, DType to_type);

// Writes `bytes` bytes with the `period` bytes at `pattern`, over and over. The period is a power of two up to 8.
void EmitFill(VectorBuilder& v, Pointer pattern, int64_t period, Pointer to, Index bytes);

// to[i] = from[places[i]], where the places are int32.
void EmitGather(VectorBuilder& v, Pointer from, DType dtype, Pointer places, Index count, Pointer to);

// to[c][r] = from[r][c]. A `from.stride` of 0 repeats one row.
void EmitTranspose(VectorBuilder& v, const Matrix& from, Index rows, Index columns, const Matrix& to);

}  // namespace hone
