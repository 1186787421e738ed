// Emits attention of a few rows, which ../few_rows.h describes.
#pragma once

#include "src/kernels/families/products/few_rows.h"
#include "src/kernels/families/products/kernel/matrices.h"

namespace hone::products {

class FewRowsEmitter {
 public:
  static constexpr int64_t kHeadsTogether = 4;
  static constexpr int64_t kScratchBytes = kHeadsTogether * FewRows::kChunkKeys * 4;

  // For one group of heads, whose results lie at `results`. The arguments must outlive it.
  FewRowsEmitter(VectorBuilder& v, const op::Products& attention, const FewRows& layout,
                 const KernelArguments& arguments, Index group, Pointer scratch, Pointer results);

  // Of all rows.
  void EmitChunk(Index chunk);
  void EmitCombining();

 private:
  // Some heads of one row, and the keys of a chunk that they see.
  struct Piece {
    Index row;
    Index chunk;
    Index first_head;
    int64_t heads;
    Index first_key;
    Index keys;
  };

  Pointer Result(Index row, Index head, Index chunk) const;
  Pointer Scores(Index head, Index key) const { return scratch_ + (head * FewRows::kChunkKeys + key) * 4; }
  Pointer Key(Index key) const;
  Pointer Value(Index key) const;
  Vec Number(double value) { return v_.Splat(DType::kFloat32, value, lanes_); }
  Vec Repeated(Pointer from) { return v_.LoadRepeated(from, DType::kFloat32, 1, lanes_); }
  Vec MultiplyAdd(Vec sum, Vec a, Vec b) { return v_.MultiplyAccumulate(kFloatMultiply, sum, a, b); }
  Vec PowerOf(Vec difference);
  Vecs WithExtras(Vec first, Index row, Index head, Index key, Index count);
  Vec SumEach(Vecs vectors);

  void ScoreKeys(const Piece& piece, Index first, Index count);
  void TakePowers(const Piece& piece);
  void SumValues(const Piece& piece, Index first_column, int64_t columns);
  Vec FactorOf(Index row, Index head, Index chunk, Vec largest);
  Vec TimesShare(Vec x, Vec share);
  void FinishWeights(Index row, Index head, Vec largest, Vec share);
  void CombineHead(Index row, Index head);

  VectorBuilder& v_;
  const op::Products& op_;
  const FewRows& layout_;
  const Matrices matrices_;
  const Pointer scratch_;
  const Pointer results_;
  const int64_t lanes_;
  const int64_t depth_;
};

}  // namespace hone::products
