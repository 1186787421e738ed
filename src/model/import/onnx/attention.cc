// Attention as ONNX and onnxruntime define it, spelt out with products and a softmax.
#include "src/model/graph/float_bits.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/heads.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

// What is added to the scores.
class Bias {
 public:
  explicit Bias(GraphBuilder& b) : b_(b) {}

  void Add(TensorId term) { sum_ = sum_ ? b_.Binary(Opcode::kAdd, *sum_, term) : term; }
  void AddUnless(TensorId allowed, double penalty = -kInfinity) {
    Add(b_.Map(allowed, [&](Expr yes) {
      return Select(yes, yes.Constant(0, DType::kFloat32), yes.Constant(penalty, DType::kFloat32));
    }));
  }
  // A query may see the keys from `before` behind its own position to `after` ahead. -1 is no limit.
  void KeepToWindow(const Heads& heads, TensorId first_position, int64_t before, int64_t after) {
    if (before < 0 && after < 0) return;
    const TensorIds positions = {Positions(b_, b_.shape(heads.query)[2], 1), first_position,
                                 Positions(b_, b_.shape(heads.key)[2])};
    const auto in_window = [&](const std::vector<Expr>& in) {
      const Expr ahead = in[2] - (in[0] + in[1]);
      return Equal(ahead, Clamped(ahead, before < 0 ? -kInfinity : -static_cast<double>(before),
                                  after < 0 ? kInfinity : static_cast<double>(after)));
    };
    AddUnless(b_.MapAll(positions, in_window));
  }
  // Where a key is not allowed, the penalty takes the place of all that has been added.
  void ReplaceUnless(TensorId allowed, double penalty) {
    sum_ = b_.Map(allowed, sum_.value_or(b_.Scalar(DType::kFloat32, 0)),
                  [&](Expr yes, Expr sum) { return Select(yes, sum, sum.Constant(penalty)); });
  }

  TensorId AddedTo(TensorId scores) const { return sum_ ? b_.Binary(Opcode::kAdd, scores, *sum_) : scores; }
  // The softmax of a row in which no key is allowed is NaN. This makes it 0.
  TensorId WithoutEmptyRows(TensorId weights) const {
    if (!sum_ || b_.rank(*sum_) == 0) return weights;
    return b_.Map(Reduce(b_, op::Reduce::kMax, *sum_, {-1}), weights,
                  [](Expr best, Expr weight) { return Select(Equal(best, -kInfinity), weight.Constant(0), weight); });
  }

 private:
  GraphBuilder& b_;
  std::optional<TensorId> sum_;
};

// One number for each text, as int64 [batch, 1, 1, 1].
TensorId ForEachText(GraphBuilder& b, TensorId numbers) {
  return ReshapeInferring(b, b.Convert(numbers, DType::kInt64), {-1, 1, 1, 1});
}

TensorId KeysBefore(GraphBuilder& b, const Heads& heads, TensorId ends) {
  return b.Map(Positions(b, b.shape(heads.key)[2]), ForEachText(b, ends), [](Expr key, Expr end) { return key < end; });
}

// Inputs: query, key, value, a mask, the past keys and values, and how many keys of each text are no padding.
Bias BiasOfAttention(Call n, const Heads& heads) {
  GraphBuilder& b = n.b;
  Bias bias(b);
  if (n.has(3) && ResolveAxis(b, -1, b.rank(n.in(3)))) {
    const bool is_bool = b.dtype(n.in(3)) == DType::kBool;
    SizeList after(b.rank(n.in(3)));
    after.back() = Greater(b.shape(heads.key)[2] - b.shape(n.in(3)).back(), 0);
    const TensorId given = is_bool ? n.in(3) : b.Convert(n.in(3), b.dtype(heads.query));
    const TensorId refusal = b.Scalar(b.dtype(given), is_bool ? 0 : -kInfinity);
    const TensorId mask = Pad(b, given, Shape(after.size()), after, Border::kConstant, refusal);
    is_bool ? bias.AddUnless(mask) : bias.Add(mask);
  }
  TensorId first_position = b.SizeAs(DType::kInt64, heads.past);
  if (n.has(6)) {
    bias.AddUnless(KeysBefore(b, heads, n.in(6)));
    first_position = b.Binary(Opcode::kSub, ForEachText(b, n.in(6)), b.SizeAs(DType::kInt64, b.shape(heads.query)[2]));
  }
  const int64_t after = n.Int("right_window_size", -1);
  bias.KeepToWindow(heads, first_position, n.Int("left_window_size", -1), n.Flag("is_causal") ? 0 : after);
  return bias;
}

TensorIds Attention(Call n) {
  GraphBuilder& b = n.b;
  n.Ignore(
      {"softmax_precision"});  // It trades speed for rounding errors, and float32's are within those of the products.
  const int64_t key_heads = n.Int("kv_num_heads", 0);
  Heads heads = {ByHead(b, n.in(0), n.Int("q_num_heads", 0)), ByHead(b, n.in(1), key_heads),
                 ByHead(b, n.in(2), key_heads)};
  if (n.has(4)) heads.PutAfter(b, n.in(4), n.in(5));
  const int64_t stage = n.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) b.Fail(Unsupported("qk_matmul_output_mode=", stage, " is not supported"));
  if (!heads.Fit(b)) return {};

  const Bias bias = BiasOfAttention(n, heads);
  const float cap = n.Float("softcap", 0);
  TensorIds stages = {Scores(n, heads)};
  stages.push_back(b.Map(stages.back(), [&](Expr x) { return cap > 0 ? Tanh(x / cap) * cap : x; }));
  stages.push_back(bias.AddedTo(stages.back()));
  stages.push_back(bias.WithoutEmptyRows(Softmax(b, stages.back(), {-1})));
  const TensorId result = TimesSharedHeads(b, stages.back(), heads.value);
  return {b.rank(n.in(0)) == 3 ? JoinHeads(b, result) : result, heads.key, heads.value, stages[stage]};
}

// onnxruntime's masks: the end of each text, those ends and then the starts, or 0 and 1 for each key or each score.
TensorId AllowedByFusedMask(GraphBuilder& b, const Heads& heads, TensorId mask) {
  const Size batch = b.shape(heads.query)[0];
  const SizeList shape = b.shape(mask);
  // An open size that is not plainly twice the batch is taken for the batch, which broadcasting then requires.
  if (shape.size() == 1 && (shape[0] == batch || (shape[0] != 2 * batch && !(shape[0] - batch).known())))
    return KeysBefore(b, heads, mask);
  if (shape == SizeList{2 * batch}) {
    return b.Map(KeysBefore(b, heads, SliceAxis(b, mask, 0, 0, batch)),
                 KeysBefore(b, heads, SliceAxis(b, mask, 0, batch, 2 * batch)),
                 [](Expr before_end, Expr before_start) { return Min(before_end, Not(before_start)); });
  }
  if (shape.size() != 2 && shape.size() != 3)
    return b.Fail(Unsupported("a mask of shape ", ToString(shape), " is not supported"));
  return b.Map(ReshapeInferring(b, mask, {shape[0], 1, -1, shape.back()}), [](Expr x) { return 0 < x; });
}

// In onnxruntime a query sees no key that lies after it, but the last query sees them all. That matters where there are
// more keys than queries and no past, as in a decoder's step.
TensorId AllowedByCausality(GraphBuilder& b, const Heads& heads) {
  const TensorId queries = Positions(b, b.shape(heads.query)[2], 1);
  const TensorId last_query = b.SizeAs(DType::kInt64, b.shape(heads.query)[2] - 1);
  const TensorId past = b.SizeAs(DType::kInt64, heads.past);
  return b.MapAll({queries, last_query, past, Positions(b, b.shape(heads.key)[2])}, [](const std::vector<Expr>& in) {
    const Expr query = in[0] + in[2];
    return Max(Equal(in[0], in[1]), Not(query < in[3]));
  });
}

TensorId FusedAttention(Call n, const Heads& heads, std::optional<TensorId> mask, std::optional<TensorId> more) {
  GraphBuilder& b = n.b;
  const float penalty = n.Float("mask_filter_value", -10000);
  if (!heads.Fit(b)) return kNoTensor;
  Bias bias(b);
  if (mask) bias.AddUnless(AllowedByFusedMask(b, heads, *mask), penalty);
  // This penalty is finite, as onnxruntime's is. A query that may see only padding then still has some key, and makes
  // no NaN, which the next layer would spread to every token.
  if (n.Flag("unidirectional")) bias.ReplaceUnless(AllowedByCausality(b, heads), std::numeric_limits<float>::lowest());
  if (more) bias.Add(*more);
  return JoinHeads(b, TimesSharedHeads(b, Softmax(b, bias.AddedTo(Scores(n, heads)), {-1}), heads.value));
}

// `projected` has the queries, keys and values side by side. The past and the present are [2, batch, heads, ...].
TensorIds SelfAttention(Call n, TensorId projected, std::optional<TensorId> mask, std::optional<TensorId> past,
                        std::optional<TensorId> more) {
  GraphBuilder& b = n.b;
  n.Expect("do_rotary", 0);
  n.Ignore({"rotary_embedding_dim"});
  n.Expect("past_present_share_buffer", 0);
  if (!HasRank(b, projected, 3)) return {};
  const TensorIds parts =
      Split(b, projected, -1, n.Ints("qkv_hidden_sizes", Shape(3, b.Fixed(b.shape(projected)[2]) / 3)));
  if (parts.size() != 3) return {b.Fail(Invalid("it needs three qkv_hidden_sizes"))};
  const int64_t count = n.Int("num_heads", 0);
  Heads heads = {ByHead(b, parts[0], count), ByHead(b, parts[1], count), ByHead(b, parts[2], count)};
  // Without a cache, keys and values may differ in size.
  if (!past && !n.IsOutputRead(1)) return {FusedAttention(n, heads, mask, more)};
  TensorId present = Concat(b, {Unsqueeze(b, heads.key, {0}), Unsqueeze(b, heads.value, {0})}, 0);
  if (past && HasRank(b, *past, 5)) {
    present = Concat(b, {*past, present}, 3);
    const auto half = [&](int64_t which) { return Squeeze(b, SliceAxis(b, present, 0, which, which + 1), {0}); };
    heads = {heads.query, half(0), half(1), b.shape(*past)[3]};
  }
  return {FusedAttention(n, heads, mask, more), present};
}

// Inputs: x, weights, a bias, a mask, the past, and a bias of the scores.
TensorIds ProjectedAttention(Call n) {
  const TensorId projected = Dense(n.b, n.in(0), SwapLastAxes(n.b, n.in(1)), n.optional(2));
  return SelfAttention(n, projected, n.optional(3), n.optional(4), n.optional(5));
}

// Inputs: x, weights, a bias, the scales of both, a mask, the zero points of both, and the past.
TensorIds QuantizedAttention(Call n) {
  const TensorId projected =
      MatMulIntegerToFloat(n.WithInputs({n.in(0), n.in(1), n.in(3), n.in(4), n.optional(6).value_or(kNoTensor),
                                         n.optional(7).value_or(kNoTensor), n.in(2)}));
  return SelfAttention(n, projected, n.optional(5), n.optional(8), std::nullopt);
}

// Inputs: query, key, value, their biases side by side, a mask, a bias of the scores, and the past keys and values.
TensorIds MultiHeadAttention(Call n) {
  GraphBuilder& b = n.b;
  if (!n.has(1) || !n.has(2) || b.rank(n.in(0)) != 3)
    return {b.Fail(Unsupported("packed queries, keys and values are not supported"))};
  TensorIds parts;
  for (int64_t i = 0, first = 0; i < 3; ++i) {
    TensorId part = n.in(i);
    if (n.has(3) && b.rank(part) == 3) {  // Keys and values that are cut into heads have had their bias.
      const int64_t width = b.Fixed(b.shape(part)[2]);
      part = b.Binary(Opcode::kAdd, part, SliceAxis(b, n.in(3), 0, first, first + width));
      first += width;
    }
    parts.push_back(ByHead(b, part, n.Int("num_heads", 0)));
  }
  Heads heads = {parts[0], parts[1], parts[2]};
  if (n.has(6)) heads.PutAfter(b, n.in(6), n.in(7));
  return {FusedAttention(n, heads, n.optional(4), n.optional(5)), heads.key, heads.value};
}

}  // namespace

void AddOnnxAttention(OnnxConverters& c) {
  c["Attention"] = Attention;
  c["com.microsoft.Attention"] = ProjectedAttention;
  c["com.microsoft.QAttention"] = QuantizedAttention;
  c["com.microsoft.MultiHeadAttention"] = MultiHeadAttention;
}

}  // namespace hone
