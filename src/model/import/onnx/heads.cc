#include "src/model/import/onnx/heads.h"

#include <cmath>

#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"

namespace hone {

TensorId SplitHeads(GraphBuilder& b, TensorId x, int64_t heads) {
  if (!HasRank(b, x, 3)) return kNoTensor;
  const SizeList shape = b.shape(x);
  const Size size = FloorDivide(shape[2], heads);
  if (!b.Require(Holds(heads >= 1) && Same(shape[2], size * heads), shape[2], " channels do not divide into ", heads,
                 " heads"))
    return kNoTensor;
  return b.Reshape(x, {shape[0], shape[1], heads, size});
}

TensorId ByHead(GraphBuilder& b, TensorId x, int64_t heads) {
  return b.rank(x) == 4 ? x : b.Transpose(SplitHeads(b, x, heads), {0, 2, 1, 3});
}

TensorId JoinHeads(GraphBuilder& b, TensorId x) {
  if (!HasRank(b, x, 4)) return kNoTensor;
  const SizeList shape = b.shape(x);
  return b.Reshape(b.Transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

void Heads::PutAfter(GraphBuilder& b, TensorId past_key, TensorId past_value) {
  if (!HasRank(b, past_key, 4)) return;
  past = b.shape(past_key)[2];
  key = Concat(b, {past_key, key}, 2);
  value = Concat(b, {past_value, value}, 2);
}

bool Heads::Fit(GraphBuilder& b) const {
  if (!HasRank(b, query, 4) || !HasRank(b, key, 4) || !HasRank(b, value, 4)) return false;
  for (const TensorId shared : {key, value}) {
    const int64_t groups = b.Fixed(b.shape(shared)[1]);
    if (groups == 0 || b.Fixed(b.shape(query)[1]) % groups != 0)
      b.Fail(Invalid("its heads of queries and of keys do not fit"));
  }
  return b.ok();
}

// Attention sees through the repeat, so nothing is copied.
TensorId TimesSharedHeads(GraphBuilder& b, TensorId left, TensorId right) {
  if (!b.ok()) return kNoTensor;
  const SizeList shape = b.shape(right);
  const Size heads = b.shape(left)[1];
  const SizeList in_groups = {shape[0], shape[1], FloorDivide(heads, shape[1]), shape[2], shape[3]};
  const TensorId repeated = BroadcastTo(b, Unsqueeze(b, right, {2}), in_groups);
  return MatMul(b, left, b.Reshape(repeated, {shape[0], heads, shape[2], shape[3]}));
}

TensorId Scores(const OnnxNode& n, const Heads& heads) {
  const float given = n.Float("scale", 0);
  const float scale = given != 0 ? given : 1 / std::sqrt(static_cast<float>(n.b.Fixed(n.b.shape(heads.query)[3])));
  return n.b.Map(TimesSharedHeads(n.b, heads.query, SwapLastAxes(n.b, heads.key)), [&](Expr x) { return x * scale; });
}

Rotation Rotation::At(GraphBuilder& b, TensorId positions, TensorId cosines, TensorId sines, bool interleaved) {
  const TensorIds rows = b.Once("rotation", {positions, cosines, sines}, [&] {
    return TensorIds{Gather(b, cosines, positions, 0), Gather(b, sines, positions, 0)};
  });
  return {rows[0], rows[1], interleaved};
}

// The two channels of a pair lie along an axis of their own. Then (a, b) becomes (a, b) cos + (b, a) (-sin, sin).
TensorId Rotation::Apply(GraphBuilder& b, TensorId x, int64_t heads_axis) const {
  if (!HasRank(b, x, 4) || !HasRank(b, cosines, 3)) return kNoTensor;
  SizeList shape = b.shape(x);
  const int64_t pairs = b.Fixed(b.shape(cosines).back());
  if (!b.Require(AtMost(2 * pairs, shape[3]), "its tables have ", pairs, " angles for heads of ", shape[3],
                 " channels"))
    return kNoTensor;
  const int64_t along_pair = interleaved ? -1 : -2;
  const TensorId paired = b.Reshape(SliceAxis(b, x, -1, 0, 2 * pairs),
                                    {shape[0], shape[1], shape[2], interleaved ? pairs : 2, interleaved ? 2 : pairs});
  const auto aligned = [&](TensorId table) { return Unsqueeze(b, Unsqueeze(b, table, {heads_axis}), {along_pair}); };
  const TensorId signs = b.Constant(Array::FromFloats(interleaved ? Shape{2} : Shape{2, 1}, {-1, 1}));
  const TensorId turned =
      b.MapAll({paired, aligned(cosines), Reverse(b, paired, along_pair), aligned(sines), b.Convert(signs, b.dtype(x))},
               [](const std::vector<Expr>& in) { return in[0] * in[1] + in[2] * (in[3] * in[4]); });
  if (shape[3] == 2 * pairs) return b.Reshape(turned, shape);
  shape[3] = 2 * pairs;
  return Concat(b, {b.Reshape(turned, shape), SliceAxis(b, x, -1, 2 * pairs, INT64_MAX)}, -1);
}

}  // namespace hone
