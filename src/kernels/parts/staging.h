// Copies of a task's input in scratch memory, as NHWC whatever its own layout and view.
#pragma once

#include "src/kernels/codegen/copies.h"
#include "src/kernels/parts/kernel_spec.h"

namespace hone {

// Copies the first `columns` pixels of a row of the input to the rows of `to`, each channel `repeat` times. Only a
// dense `to` can have repeats.
void StageInputRow(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index image, Index row, int64_t columns,
                   const Matrix& to, int64_t repeat = 1);

// The same for `count` pixels from `first` on, counted over all images. REQUIRES: the input is NHWC.
void StageInputPixels(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index first, int64_t count,
                      const Matrix& to);

// Rows of the input with their padding (p), in which every window of a block of output rows lies whole:
//
//   p p p p p p      <- a row above the image
//   p x x x x p
//   p x x x x p
struct PaddedRows {
  Pointer start;
  DType dtype;
  int64_t rows;
  int64_t columns;
  Pointer padding;           // To the padding's value as `dtype`, repeated to fill 4 bytes.
  int64_t pixel_stride = 0;  // 0 is the channels.
};

// `output_row` is the first of the block.
void StagePaddedRows(VectorBuilder& v, const KernelSpec& spec, Pointer input, Index image, Index output_row,
                     const PaddedRows& to);

}  // namespace hone
