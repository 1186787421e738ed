// The end of every task's kernel: requantizes a tile's accumulators and writes them to the output's view.
#pragma once

#include "src/kernels/parts/packed_layout.h"

namespace hone {

class Epilogue {
 public:
  // Where an equal share of a vector's lanes belongs, from the tile's start. Only the first `count` of them are used.
  struct Share {
    int64_t pixel;
    int64_t channel;
    int64_t count;
  };

  // What requantizes a vector of channels: nothing, its multipliers, or those and their offsets.
  using Scale = Vecs;

  // An NCHW output goes through `buffer`, which holds a block of pixels.
  Epilogue(VectorBuilder& v, const KernelSpec& spec, const PackedLayout& layout, const KernelArguments& arguments,
           Pointer buffer);
  static int64_t BufferBytes(const Task& task, int64_t block_pixels);

  // Of one vector of a packed tile that has `vectors`.
  Scale LoadScale(Pointer tile, int64_t vectors, int64_t vector);

  // `pixel` counts over the whole output. The calls nest as they are listed, a block around its tiles.
  void StartBlock(Index pixel) { block_start_ = pixel; }
  void StartTile(Index pixel, Index channel);
  // For a tile of runs of pixels that need not be neighbours in memory, as where the output has a halo or an open
  // width. Its pixels are numbered through the runs. They are stored in that order, so of two at one place the later
  // stays.
  void StartTileOfRuns(const std::vector<Index>& first_pixels, int64_t run_pixels, Index channel);
  void Add(Vec sums, const Scale& scale, const std::vector<Share>& shares);
  // `sums` has a row for each pixel, and a column for each of `scales`. Each channel takes `lanes_per_channel` lanes.
  void AddGrid(const Vecs& sums, const std::vector<Scale>& scales, int64_t channels, int64_t lanes_per_channel);
  void FinishTile();
  void FinishBlock(int64_t block_pixels);

 private:
  struct Piece {
    Vec value;
    IntList offsets;  // For each lane: in elements from the tile's start, or -1.
    std::vector<Share> shares;
  };

  // Where a tile lies in the output or the residual. Its elements are numbered by their places within a run, with a gap
  // of one between runs, so that no two runs seem adjacent.
  struct TileInMemory {
    std::vector<Pointer> starts;  // Of the tile, or of each of its runs.
    int64_t stride = 0;
    int64_t element_bytes = 1;
    int64_t run_pixels = 1;

    int64_t run_stride() const { return run_pixels * stride + 1; }
    int64_t OffsetOf(const Share& share) const;
    Pointer At(int64_t offset) const;
  };

  // The convolution's own result, rounded, which waits for its residual.
  struct Addend {
    size_t piece;
    std::vector<Share> shares;
  };

  Index BlockStart() const;
  Vec Scalar(int64_t header_offset, DType dtype, int64_t lanes);
  Vec LoadShares(const TileInMemory& tile, DType dtype, const std::vector<Share>& shares, int64_t lanes);
  Vec LoadResidual(const std::vector<Share>& shares, int64_t lanes);
  Vec Requantize(Vec sums, const Scale& scale);
  Vec AddResidualByLanes(Vec own, Vec residual);
  void AddResidualsByWords(const Addend& first, const Addend& second);
  Vec LoadForEachPixel(Pointer values, const op::Tail::Input& input, const Piece& piece);
  Vec LoadTailInput(const op::Tail& tail, size_t number, const Piece& piece);
  void StoreThroughTail(const op::Tail& tail, const std::optional<RoundedFormula>& rounding, std::span<Piece> pieces);
  Piece Narrow(std::span<const Piece> pieces);
  void Store(const Piece& piece);

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const Task& task_;
  const PackedLayout& layout_;
  const KernelArguments& arguments_;
  Pointer buffer_;
  DType dtype_;  // Before any tail.
  std::optional<Index> block_start_;
  bool in_tile_ = false;
  TileInMemory output_;
  TileInMemory residual_;
  std::vector<Index> pixels_;  // The first of each run.
  Index channel_;
  std::optional<Addend> unpaired_;
  std::vector<Piece> pieces_;
};

}  // namespace hone
