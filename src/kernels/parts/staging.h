// Copies of a task's input in scratch memory, as NHWC whatever its own layout and view.
#pragma once

#include "src/kernels/codegen/copies.h"
#include "src/kernels/parts/kernel_spec.h"

namespace hone {

// In elements, from the start of an NHWC input.
Index InputOffset(const ControlFlow& v, const KernelSpec& spec, Index image, Index row, Index column = 0);

// `padding` is a value of this type, repeated to fill 4 bytes.
void FillWithPadding(VectorBuilder& v, Pointer padding, DType dtype, Pointer to, Index bytes);

// Copies `columns` pixels of a row of the input, from `first_column` on, to the rows of `to`, each channel `repeat`
// times. Only a dense `to` can have repeats.
void StageInputRow(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index image, Index row, Index first_column,
                   Index columns, const Matrix& to, int64_t repeat = 1);

// The same for `count` pixels from `first` on, counted over all images. REQUIRES: the input is NHWC.
void StageInputPixels(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index first, Index count,
                      const Matrix& to);

// Rows of the input with their padding (p), in which every window of a block of output rows lies whole:
//
//   p p p p p p      <- a row above the image
//   p x x x x p
//   p x x x x p
struct PaddedRows {
  Pointer start;
  DType dtype;
  Index rows;
  Index columns;
  Pointer padding;                // To the padding's value as `dtype`, repeated to fill 4 bytes.
  int64_t pixel_stride = 0;       // 0 is the channels.
  Index first_output_column = 0;  // Of the block.
};

// `output_row` is the first of the block.
void StagePaddedRows(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index image, Index output_row,
                     const PaddedRows& to);

}  // namespace hone
