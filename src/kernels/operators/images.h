// What pooling and resizing share.
#pragma once

#include "src/base/arithmetic.h"
#include "src/kernels/codegen/vector_builder.h"
#include "src/model/graph/quantization.h"

namespace hone {

inline Vec Rounded(VectorBuilder& v, Vec value, const OutputRange& range) {
  return v.Evaluate(UnaryFormula(DType::kFloat32, [&](Expr x) { return RoundInto(x, range); }), {value});
}

// The widest tile that is worth having for so many channels.
inline int64_t TileOfChannels(const Size& channels, int64_t widest) {
  return PowerOfTwoUpTo(std::clamp<int64_t>(channels.most(), 1, widest));
}

}  // namespace hone
