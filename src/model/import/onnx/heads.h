// What the converters of attention share. Failures go to the builder.
#pragma once

#include "src/model/import/onnx/node.h"

namespace hone {

// [batch, length, heads * size] as [batch, length, heads, size].
TensorId SplitHeads(GraphBuilder& b, TensorId x, int64_t heads);
// The same as [batch, heads, length, size]. With four axes it is that already.
TensorId ByHead(GraphBuilder& b, TensorId x, int64_t heads);
TensorId JoinHeads(GraphBuilder& b, TensorId x);

// Each is [batch, heads, length, size].
struct Heads {
  TensorId query;
  TensorId key;
  TensorId value;
  Size past = 0;  // Keys that came before the first query.

  void PutAfter(GraphBuilder& b, TensorId past_key, TensorId past_value);
  bool Fit(GraphBuilder& b) const;
};

// [batch, heads, m, k] times [batch, fewer heads, k, n], each of which serves several heads in a row.
// REQUIRES: their heads fit.
TensorId TimesSharedHeads(GraphBuilder& b, TensorId left, TensorId right);
// With the node's scale.
TensorId Scores(const OnnxNode& n, const Heads& heads);

// The cosines and the sines of each token's angles, as [batch, length, pairs].
struct Rotation {
  TensorId cosines;
  TensorId sines;
  bool interleaved = false;  // A pair is two neighbours, and not one channel from each half.

  // From tables with a row for each position.
  static Rotation At(GraphBuilder& b, TensorId positions, TensorId cosines, TensorId sines, bool interleaved);
  // Turns the first channels of each head. `x` has four axes, and its heads are along axis 1 or 2.
  TensorId Apply(GraphBuilder& b, TensorId x, int64_t heads_axis) const;
};

}  // namespace hone
