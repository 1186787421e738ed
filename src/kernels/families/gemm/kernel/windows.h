// Where the pixels of a block find their inputs: in the image, or in its staged copy.
#pragma once

#include "src/kernels/codegen/vector_builder.h"
#include "src/kernels/families/gemm/plan.h"
#include "src/kernels/parts/kernel_spec.h"
#include "src/kernels/parts/matrix_blocks.h"
#include "src/kernels/parts/units.h"

namespace hone::gemm {

// An output pixel, counted from the start of its block.
struct Pixel {
  Index row;
  Index column;
};

struct PixelTile {
  Index first;  // Among the block's pixels.
  std::vector<Pixel> pixels;
  Index offset;                  // For a paired copy: of the first window, from the start of the staged one.
  std::vector<Pointer> windows;  // The first input of each pixel's window, which may lie outside the image.
};

class Windows {
 public:
  // A plan that checks bounds reads `padding_pixel` for each tap outside the image.
  Windows(VectorBuilder& v, const KernelSpec& spec, Pointer padding_pixel);

  int64_t pixel_bytes() const { return pixel_bytes_; }
  const MatrixBlocks& blocks() const { return blocks_; }
  // `pixels` is the input, or for a plan that stages it the copy.
  void StartBlock(const UnitPosition& unit, Pointer pixels);
  // Of that block, in the output's image. Where all pixels are one row, its column counts those.
  Pixel corner() const { return corner_; }
  Index rows() const { return rows_; }
  Index columns() const { return columns_; }

  // Cuts the block into tiles of `size` pixels, and smaller ones at its edges.
  void ForPixelTiles(Index group, int64_t size, const std::function<void(const PixelTile&)>& body);

  // Calls `body` with each segment's number and where each pixel of the tile has it: in the `paired` copy, if that is
  // given.
  using SegmentBody = std::function<Vecs(Index segment, const std::vector<Pointer>& inputs, Vecs sums)>;
  Vecs ForSegments(const PixelTile& tile, bool unroll, const Vecs& initial, const SegmentBody& body,
                   std::optional<Pointer> paired = std::nullopt);

 private:
  Index FirstInputRow() const { return corner_.row * height_.stride - v_.At(images_.height.pad_before); }
  Index FirstInputColumn() const { return corner_.column * width_.stride - v_.At(images_.width.pad_before); }
  std::vector<Pixel> CrossingPixels(Index start, int64_t count) const;
  PixelTile MakeTile(Index group, Index row, Index start, int64_t count) const;
  Pointer TapOrPadding(Pointer tap, Pixel pixel, Index down, Index across) const;

  VectorBuilder& v_;
  const Task& task_;
  const GemmPlan& plan_;
  const bool is_open_;
  const ImageSizes images_;
  const MatrixBlocks blocks_;
  const bool crosses_rows_;
  const WindowAxis height_;
  const WindowAxis width_;
  const Pointer padding_pixel_;
  const bool padding_is_zero_;  // As an operand, so that kernel rows which lie in it add nothing.
  const int64_t pixel_bytes_;
  const Index row_bytes_;

  // Of the block that is being emitted.
  Pixel corner_;
  Index rows_;
  Index columns_;
  Pointer first_window_;
};

}  // namespace hone::gemm
