// How a block's inputs are split: x = base + low + 128 * high. The kernel chooses that from a sample of the
// block itself, so it needs no zero point, and follows one that changes from run to run or from row to row.
#pragma once

#include "src/kernels/codegen/vector_builder.h"

namespace hone::short_sums {

inline constexpr int64_t kLowValues = 128;

inline constexpr int64_t kSamplePieces = 16;
inline constexpr int64_t kSamplePieceBytes = 16;

struct Split {
  Index base;
  Index centre;  // Of the low parts.

  // `sample` has kSamplePieces vectors of kSamplePieceBytes operands.
  static Split Choose(VectorBuilder& v, const Vecs& sample, bool whole_bytes);

  // In scratch memory, it outlasts its unit and takes no registers.
  static constexpr int64_t kStoredBytes = 12;
  void Store(VectorBuilder& v, Pointer to) const;
  static Split Load(VectorBuilder& v, Pointer from);
  static Vec LoadCentre(VectorBuilder& v, Pointer from, int64_t words);

  // High parts go down to -1 where the base is not 0, and are then stored plus 1.
  Condition raises_high_parts() const { return Less(0, base); }
};

}  // namespace hone::short_sums
