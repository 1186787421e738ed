// The sums of one tile of channels. Registers hold a run's sums in 16 bits, and scratch memory the totals in 32.
#pragma once

#include "src/kernels/families/short_sums/kernel/staged_tile.h"

namespace hone::short_sums {

class TileSums {
 public:
  struct Memory {
    Pointer header;
    Pointer tile;  // With weights as bytes.
    Pointer trailer;
    Pointer split;
    Pointer room;
  };
  static int64_t RoomBytes(const ShortSumsPlan& plan);

  // Emits what all tiles of pixels share.
  TileSums(VectorBuilder& v, const KernelSpec& spec, const PackedLayout& layout, int64_t vectors, const Memory& memory);

  // Meanwhile, each turn fetches so many bytes into the L2 cache.
  struct Prefetch {
    Pointer start;
    int64_t bytes_in_turn = 0;
  };
  // The totals of `pixels` pixels from `first` on, counted within the staged tile, with a row for each.
  Vecs Sum(const StagedTile& staged, Index first, int64_t pixels, const Prefetch& prefetch);

 private:
  void SumWeights();
  // Those of the turns from `first` to `end`, for each lane.
  Vecs SumsOfWeights(Index first, Index end);
  Vecs LoadPanel(Index step);
  // Adds products of bytes to words, or of words to totals. Each pixel's inputs are `stride` after the last one's.
  void AddStep(Pointer inputs, int64_t stride, const Vecs& weights, Vecs& sums);
  Vecs LoadTotals(Pointer from);
  Vecs ForEachPixel(const Vecs& row) const;

  Pointer TotalsBefore(Index turn) const;
  void StartTotalsWithZeroPoints();
  void ChooseRunLengths();
  void AddLowParts();
  void AddRun(Index first, Index end);
  void AddStepByStep(Index first, Index end);
  void AddHighParts(Index listed_count);
  void AddWidenedInputs();
  void PrefetchInTurn(Index turn);

  Pointer Total(int64_t number) const { return totals_ + number * vector_bytes_; }
  Vec LoadTotal(Pointer from, int64_t number) {
    return v_.Load(from + number * vector_bytes_, DType::kInt32, dot_.lanes);
  }
  Pointer LowParts(Index turn) const { return staged_.often + (turn * tile_layout_.turn_bytes + first_ * kTurnInputs); }
  Pointer HighParts(Index step) const { return staged_.seldom + (first_ * tile_layout_.row_bytes + step * dot_.depth); }
  Pointer Panel(Index step) const {
    return memory_.tile + (step * layout_.PanelBytes(vectors_) + layout_.Panels(vectors_));
  }
  Pointer WeightSumsBefore(Index turn) const { return weight_sums_ + turn * (vectors_ * vector_bytes_); }

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const ShortSumsPlan& plan_;
  const Dot& dot_;
  const PackedLayout& layout_;
  const TileLayout tile_layout_;
  const int64_t vectors_;
  const int64_t vector_bytes_;
  const Memory memory_;
  const Pointer totals_;
  const Pointer biases_;
  const Pointer weight_sums_;
  const Pointer run_lengths_;

  // Of the pixels that are being summed.
  StagedTile staged_;
  Index first_;
  int64_t pixels_ = 0;
  Prefetch prefetch_;
};

}  // namespace hone::short_sums
