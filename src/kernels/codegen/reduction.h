// The loops and steps of reductions, in the order that op::Reduce defines, so that every ISA gives the same bytes.
#pragma once

#include "src/kernels/codegen/vector_builder.h"
#include "src/model/graph/ops.h"

namespace hone {

class Reduction {
 public:
  explicit Reduction(op::Reduce::Kind kind) : kind_(kind) {}

  // What it starts from.
  Vec Identity(VectorBuilder& v, DType dtype, int64_t lanes) const;
  Vec Combine(VectorBuilder& v, Vec term, Vec total) const;
  // Combines the halves until one lane is left. REQUIRES: the lanes are a power of two.
  Vec Fold(VectorBuilder& v, Vec totals) const;

  bool adds() const { return kind_ == op::Reduce::kSum || kind_ == op::Reduce::kMean; }

 private:
  Opcode opcode() const;

  op::Reduce::Kind kind_;
};

// A total that a loop carries.
struct Total {
  Reduction reduction;
  DType dtype;
  int64_t lanes;
  // For a sum of bytes that int32 may not hold: its runs are added in int64, and that is its result.
  bool is_wide = false;
};

// Gives the totals after `count` turns, in each of which `body` combines one term with each of them. Float sums are
// taken in runs of `run_length` terms. `most` bounds the count, and a loop that cannot be longer than one run pays
// nothing for them.
Vecs ForReducing(VectorBuilder& v, Index count, int64_t most, const std::vector<Total>& totals,
                 const std::function<Vecs(Index turn, Vecs so_far)>& body, int64_t run_length = op::kTermsInFloat32);

}  // namespace hone
