// Where the pixels of a block find their inputs: in the image, or in its staged copy.
#pragma once

#include "src/kernels/codegen/vector_builder.h"
#include "src/kernels/families/gemm/plan.h"
#include "src/kernels/parts/kernel_spec.h"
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
  std::vector<Pointer> windows;  // The first input of each pixel's window, which may lie outside the image.
};

class Windows {
 public:
  // A plan that checks bounds reads `padding_pixel` for each tap outside the image.
  Windows(VectorBuilder& v, const KernelSpec& spec, Pointer padding_pixel);

  int64_t pixel_bytes() const { return pixel_bytes_; }
  // The unit's first window, for a plan that reads in place.
  Pointer FirstInInput(Pointer input, const UnitPosition& unit) const;
  void StartBlock(const UnitPosition& unit, Pointer first_window);

  // Cuts the block into tiles of `size` pixels, and smaller ones at its edges.
  void ForPixelTiles(Index group, int64_t size, const std::function<void(const PixelTile&)>& body);

  // Calls `body` with each segment's number and where each pixel of the tile has it.
  using SegmentBody = std::function<Vecs(Index segment, const std::vector<Pointer>& inputs, Vecs sums)>;
  Vecs ForSegments(const PixelTile& tile, bool unroll, const Vecs& initial, const SegmentBody& body);

 private:
  Index FirstInputRow(const UnitPosition& unit) const { return unit.pixel_start * height_.stride - height_.pad_before; }
  PixelTile MakeTile(Index group, Index row, Index start, int64_t count) const;
  Pointer TapOrPadding(Pointer tap, Pixel pixel, Index down, Index across) const;

  VectorBuilder& v_;
  const Task& task_;
  const GemmPlan& plan_;
  const WindowAxis height_;
  const WindowAxis width_;
  const Pointer padding_pixel_;
  const bool padding_is_zero_;  // As an operand, so that kernel rows which lie in it add nothing.
  const int64_t pixel_bytes_;
  const int64_t row_bytes_;

  UnitPosition unit_;
  Pointer first_window_;
};

}  // namespace hone::gemm
