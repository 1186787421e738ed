// onnxruntime's GroupQueryAttention. Each text of a batch has a length of its own, and is padded at its end:
//
//                   a first prompt of 4 tokens        then one more
//   text of 4       a b c d                           a b c d e
//   text of 2       f g . .                           f g h 0 0        h takes the place of the padding
#include "src/model/graph/float_bits.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/heads.h"

namespace hone {
namespace {

enum GroupQueryInput : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKeys,
  kPastValues,
  kLastPlaces,  // For each text, its length less 1.
  kLongestText,
  kCosines,
  kSines,
  kGivenPositions,
  kScoreBias,
  kSinks,
  kScalesOfKeys,
  kScalesOfValues,
  kQueryNorm,
  kKeyNorm,
};

// All layers have the same.
struct TokenPlaces {
  TensorId starts;      // int64 [batch]: where each text's new tokens go.
  TensorId of_tokens;   // int64 [batch, tokens].
  TensorId of_queries;  // The same as int32 [batch, 1, tokens, 1].
  TensorId of_keys;     // int32 [keys].

  static TokenPlaces Of(const OnnxNode& n, const Size& batch, const Size& tokens, const Size& longest,
                        const Size& keys) {
    GraphBuilder& b = n.b;
    const TensorId last_places = n.in(kLastPlaces);
    const TensorIds made = b.Once("places " + ToString(SizeList{batch, tokens, longest, keys}), {last_places}, [&] {
      const TensorIds operands = {b.Reshape(last_places, {batch}), b.SizeAs(DType::kInt64, tokens),
                                  b.SizeAs(DType::kInt64, longest)};
      const TensorId starts = b.MapAll(operands, [](const std::vector<Expr>& in) {
        const Expr is_first_prompt = Equal(in[1], in[2]);
        return Select(is_first_prompt, in[1].Constant(0), Cast(in[0], DType::kInt64) + 1 - in[1]);
      });
      const TensorId of_tokens = b.Binary(Opcode::kAdd, Unsqueeze(b, starts, {1}), Positions(b, tokens));
      return TensorIds{starts, of_tokens, Unsqueeze(b, b.Convert(of_tokens, DType::kInt32), {1, 3}),
                       b.Convert(Positions(b, keys), DType::kInt32)};
    });
    return {made[0], made[1], made[2], made[3]};
  }
};

// Each is [batch, tokens, heads, size]. Without keys, the first input has all three side by side.
TensorIds QueriesKeysAndValues(const OnnxNode& n) {
  GraphBuilder& b = n.b;
  const int64_t heads = n.Int("num_heads", 0);
  const int64_t groups = n.Int("kv_num_heads", 0);
  if (heads < 1 || groups < 1 || heads > kMaxTensorBytes || groups > heads)
    return {b.Fail(Invalid("its heads of queries and of keys do not fit"))};
  if (!n.has(kKey)) return Split(b, SplitHeads(b, n.in(kQuery), heads + 2 * groups), 2, {heads, groups, groups});
  return {SplitHeads(b, n.in(kQuery), heads), SplitHeads(b, n.in(kKey), groups), SplitHeads(b, n.in(kValue), groups)};
}

void ExpectUsualSettings(const OnnxNode& n) {
  n.Expect("causal", 1);
  n.Expect("qk_output", 0);
  n.Expect("sliding_window_cache", 0);
  for (const char* name : {"k_quant_type", "v_quant_type"}) n.Choice(name, {"NONE"});
  n.Ignore({"kv_cache_bit_width"});
}

// By their root mean square, if the node has weights for that.
TensorId NormalizedHeads(const OnnxNode& n, TensorId x, size_t weights, float epsilon) {
  if (!n.has(weights)) return x;
  GraphBuilder& b = n.b;
  const TensorId mean_square = Reduce(b, op::Reduce::kMean, b.Map(x, [](Expr value) { return value * value; }), {-1});
  const TensorId factor = b.Map(mean_square, [&](Expr mean) { return 1 / Sqrt(mean + epsilon); });
  return b.Binary(Opcode::kMul, b.Binary(Opcode::kMul, x, factor), n.in(weights));
}

// In a first prompt, onnxruntime counts on from the very first of them.
TensorId GivenPositions(const OnnxNode& n, const TokenPlaces& places, const Size& tokens, const Size& longest) {
  GraphBuilder& b = n.b;
  const TensorId given = b.Convert(n.in(kGivenPositions), DType::kInt64);
  const TensorId first = SliceAxis(b, ReshapeInferring(b, given, {-1}), 0, 0, 1);
  return b.MapAll({given, first, places.of_tokens, b.SizeAs(DType::kInt64, longest - tokens)},
                  [](const std::vector<Expr>& in) { return Select(Equal(in[3], 0), in[1] + in[2], in[0]); });
}

// A query sees the keys up to its own, or within a window only the last so many of those.
TensorId MaskedScores(const OnnxNode& n, const Heads& heads, const TokenPlaces& places) {
  GraphBuilder& b = n.b;
  const float cap = n.Float("softcap", 0);
  const int64_t window = std::min(n.Int("local_window_size", -1), kMaxTensorBytes);
  if (window == 0) return b.Fail(Invalid("its local_window_size is 0"));
  TensorId scores = b.Map(Scores(n, heads), [&](Expr x) { return cap > 0 ? Tanh(x / cap) * cap : x; });
  if (n.has(kScoreBias)) {
    const TensorId bias = n.in(kScoreBias);
    if (!HasRank(b, bias, 4)) return kNoTensor;
    const Size unused = b.shape(heads.key)[2] - b.shape(bias)[3];
    scores = b.Binary(Opcode::kAdd, scores, Pad(b, bias, SizeList(4, 0), {0, 0, 0, unused}));
  }
  return b.MapAll({scores, places.of_queries, places.of_keys}, [&](const std::vector<Expr>& in) {
    const Expr behind = in[1] - in[2];
    const Expr is_hidden = window < 0 ? behind < 0 : Max(behind < 0, static_cast<double>(window - 1) < behind);
    return Select(is_hidden, in[0].Constant(-kInfinity), in[0]);
  });
}

// A sink is one more score for each head, whose weight goes to no value.
TensorId WeightsOfKeys(const OnnxNode& n, TensorId scores) {
  GraphBuilder& b = n.b;
  const bool is_smooth = n.Int("smooth_softmax", 0) > 0;
  if ((!is_smooth && !n.has(kSinks)) || !b.ok()) return Softmax(b, scores, {-1});
  SizeList shape = b.shape(scores);
  const Size keys = std::exchange(shape.back(), 1);
  const TensorId sinks = n.has(kSinks) ? b.Reshape(n.in(kSinks), {shape[1], 1, 1}) : b.Scalar(b.dtype(scores), 0);
  return SliceAxis(b, Softmax(b, Concat(b, {scores, BroadcastTo(b, sinks, shape)}, -1), {-1}), -1, 0, keys);
}

TensorIds GroupQueryAttention(const OnnxNode& n) {
  GraphBuilder& b = n.b;
  ExpectUsualSettings(n);
  TensorIds parts = QueriesKeysAndValues(n);
  const Size longest = n.OneSize(kLongestText);
  if (!b.ok() || (n.has(kPastKeys) && !HasRank(b, n.in(kPastKeys), 4))) return {};
  const SizeList shape = b.shape(parts[0]);
  const Size filled = n.has(kPastKeys) ? b.shape(n.in(kPastKeys))[2] : 0;
  // A past that is longer than the texts is a buffer of a fixed size.
  const Size keys = Greater(filled, longest);
  const TokenPlaces places = TokenPlaces::Of(n, shape[0], shape[1], longest, keys);

  const float epsilon = n.Float("qk_norm_epsilon", 1e-6F);
  parts[kQuery] = NormalizedHeads(n, parts[kQuery], kQueryNorm, n.Float("q_norm_epsilon", epsilon));
  parts[kKey] = NormalizedHeads(n, parts[kKey], kKeyNorm, n.Float("k_norm_epsilon", epsilon));
  if (n.Flag("do_rotary")) {
    const TensorId positions = n.has(kGivenPositions) ? GivenPositions(n, places, shape[1], longest) : places.of_tokens;
    const Rotation rotation = Rotation::At(b, positions, n.in(kCosines), n.in(kSines), n.Flag("rotary_interleaved"));
    for (const size_t part : {kQuery, kKey}) parts[part] = rotation.Apply(b, parts[part], /*heads_axis=*/2);
  } else {
    n.Ignore({"rotary_interleaved"});
    for (const size_t unused : {kCosines, kSines, kGivenPositions}) n.IgnoreInput(unused);
  }
  for (TensorId& part : parts) part = b.Transpose(part, {0, 2, 1, 3});
  const auto present = [&](size_t past, TensorId added) {
    const TensorId earlier = n.has(past) ? n.in(past) : SliceAxis(b, added, 2, 0, 0);
    return b.Add(op::Append{.axis = 2, .filled = filled, .end = keys, .capacity = keys},
                 {earlier, added, places.starts});
  };
  const Heads heads = {parts[kQuery], present(kPastKeys, parts[kKey]), present(kPastValues, parts[kValue])};
  if (!heads.Fit(b)) return {};
  const TensorId weights = WeightsOfKeys(n, MaskedScores(n, heads, places));
  return {JoinHeads(b, TimesSharedHeads(b, weights, heads.value)), heads.key, heads.value};
}

}  // namespace

void AddOnnxGroupQuery(OnnxConverters& c) { c["com.microsoft.GroupQueryAttention"] = GroupQueryAttention; }

}  // namespace hone
