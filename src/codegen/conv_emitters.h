// The two emitters behind MakeKernel, and what they share.
#pragma once

#include "src/codegen/conv_kernel.h"

namespace hone {

KernelCode MakeGemmKernel(const KernelSpec& spec);
KernelCode MakeDepthwiseKernel(const KernelSpec& spec);

// Hands out aligned parts of a kernel's scratch memory.
class ScratchLayout {
 public:
  int64_t Reserve(int64_t bytes) { return std::exchange(size_, size_ + RoundUp(bytes, kAlignment)); }
  int64_t size() const { return size_; }

 private:
  int64_t size_ = 0;
};

// A unit of work is a block of pixels by a block of channels.
struct UnitPosition {
  Index image;
  Index pixel_start;  // In what `pixel_blocks` counts.
  Index channel_block;
};
UnitPosition LocateUnit(Index unit, int64_t images, const Blocking& pixel_blocks, int64_t channel_blocks,
                        bool channels_outer);

// Copies the first `columns` pixels of a row of the input to `to`, as NHWC of `dtype`, each channel `repeat` times.
void StageInputRow(VectorBuilder& v, const Task& task, Pointer input, Index image, Index row, int64_t columns,
                   Pointer to, DType dtype, int64_t repeat = 1);

// Requantizes a tile's accumulators and writes them to the output's view.
class Tail {
 public:
  // An NCHW output goes through `buffer`, which holds a block of pixels.
  Tail(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments, Pointer buffer);
  static int64_t BufferBytes(const Task& task, int64_t block_pixels);

  // `pixel` counts over the whole output. Call in this order, for each block and for each tile in it.
  void StartBlock(Index pixel) { block_start_ = pixel; }
  void StartTile(Index pixel, Index channel);
  // Takes the first `count` lanes of `sums`, which lie `pixel` and `channel` from the tile's start.
  void Add(Vec sums, const Vec& multipliers, int64_t pixel, int64_t channel, int64_t count);
  void FinishTile();
  void FinishBlock(int64_t block_pixels);

 private:
  struct Piece {
    Vec value;
    int64_t offset;  // In elements, from the tile's start.
    int64_t count;
  };

  Vec Scalar(int64_t header_offset, DType dtype, int64_t lanes);
  Vec Requantize(Vec sums, Vec multipliers, Pointer residual, int64_t count);
  void StoreBytes(std::span<const Piece> pieces);

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const KernelArguments& arguments_;
  Pointer buffer_;
  DType dtype_;
  Index block_start_;
  Pointer tile_output_;
  Pointer tile_residual_;
  std::vector<Piece> pieces_;
};

}  // namespace hone
