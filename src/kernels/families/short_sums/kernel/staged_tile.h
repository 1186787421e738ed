// A register tile's pixels in scratch memory, split and measured. Here a tile has the pixels a, b and c:
//
//   read for each tile of channels   | low parts: turn 0: a b c | turn 1: a b c | ... | energies | count | input sums |
//   written and read only if needed  | high parts: all of a | all of b | all of c | the steps that have any |
//
// A *widened* tile has words instead, x - base - centre: its even inputs in the place of the low parts, and its odd
// ones in that of the high parts.
#pragma once

#include "src/kernels/families/short_sums/kernel/packing.h"
#include "src/kernels/families/short_sums/kernel/split.h"

namespace hone::short_sums {

// Offsets are from `often`, and from `seldom`.
struct TileLayout {
  explicit TileLayout(const ShortSumsPlan& plan);

  int64_t turn_bytes;
  int64_t row_bytes;  // Of one pixel's inputs, in whole vectors.
  int64_t energies;
  int64_t listed_count;  // An int32, as are the input sums and the listed steps.
  int64_t input_sums;
  int64_t often_bytes;
  int64_t listed_steps;
  int64_t seldom_bytes;
  // Room that staging needs for one tile at a time.
  int64_t cell_row_bytes;
  int64_t working_bytes;
};

// Whether a tile with so many listed steps is widened. Its two passes would take longer than one on words.
inline Condition IsWidened(const ShortSumsPlan& plan, Index listed_count) {
  return Less(CeilDiv(plan.depth, plan.dot.depth) * 3 / 4, listed_count);
}

struct StagedTile {
  Pointer often;
  Pointer seldom;
};

class TileStager {
 public:
  TileStager(VectorBuilder& v, const KernelSpec& spec, const Split& split, Pointer working_room);

  // `rows` has each pixel's inputs, of type `stored`. Nothing after them is read.
  void Stage(const std::vector<Pointer>& rows, DType stored, const StagedTile& tile);

 private:
  // Places after the depth get `filling`.
  Vec LoadChunk(int64_t pixel, Index chunk, int64_t count, Vec filling);
  void ForChunks(const std::function<void(Index chunk, int64_t count)>& body);
  void StoreInTurns(int64_t pixel, Index chunk, Vec bytes);
  void StoreInRow(int64_t pixel, Index chunk, Vec bytes);
  void WidenChunk(Index chunk, int64_t count);
  void SplitChunk(Index chunk, int64_t count);
  void StoreHighParts(Index chunk, int64_t count, Index steps_with_any);
  Vec EnergiesOfSteps(Vec low);
  void StoreCells(Index chunk, Vecs energies);
  void MeasureSpan(Index span, int64_t turns);
  void SumInputs();
  Vec Bytes(Index value) { return v_.SplatIndex(value, plan_.dot.operand(), chunk_bytes_); }

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const ShortSumsPlan& plan_;
  const TileLayout layout_;
  const Split split_;
  const Pointer cells_;
  const int64_t chunk_bytes_;
  const Vec base_;
  const Vec centre_;

  // Of the tile that is being staged.
  std::vector<Pointer> rows_;
  DType stored_ = DType::kUInt8;
  StagedTile tile_;
};

}  // namespace hone::short_sums
