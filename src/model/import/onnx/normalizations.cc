// ONNX's normalizations, and those that onnxruntime fuses with what comes before them.
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

constexpr float kUsualEpsilon = 1e-5F;
constexpr float kEpsilonOfFusedOperators = 1e-12F;

// It may ask for wider statistics. Long sums are kept in float64 anyway, and the variance is that of centred values.
void ReadStashType(Call n) {
  constexpr int64_t kFloat32Code = 1;
  constexpr int64_t kFloat64Code = 11;
  if (n.Int("stash_type", kFloat32Code) != kFloat64Code || n.IsOutputRead(1) || n.IsOutputRead(2))
    n.Expect("stash_type", kFloat32Code);
}

TensorId ScaleAndShift(GraphBuilder& b, TensorId x, TensorId scale, std::optional<TensorId> shift) {
  const TensorId scaled = b.Binary(Opcode::kMul, x, scale);
  return shift ? b.Binary(Opcode::kAdd, scaled, *shift) : scaled;
}

// Shapes a vector so that it broadcasts along axis 1 of x.
TensorId PerChannel(GraphBuilder& b, TensorId vector, TensorId x) {
  Shape shape(std::max<int64_t>(b.rank(x) - 1, 1), 1);
  shape[0] = -1;
  return ReshapeInferring(b, vector, shape);
}

TensorId ByChannel(GraphBuilder& b, TensorId x, TensorId scale, TensorId shift) {
  return ScaleAndShift(b, x, PerChannel(b, scale, x), PerChannel(b, shift, x));
}

TensorId BatchNormalization(Call n) {
  GraphBuilder& b = n.b;
  n.Ignore({"momentum", "is_test"});  // Before opset 14, it is the further outputs that mean training.
  if (n.Flag("training_mode") || (n.opset < 14 && n.output_count() > 1 && !n.Flag("is_test")))
    return b.Fail(Unsupported("it is in training mode; export the model for inference"));
  const TensorId scale = b.Map(n.in(1), n.in(4), [&](Expr gain, Expr variance) {
    return gain / Sqrt(variance + n.Float("epsilon", kUsualEpsilon));
  });
  const TensorId shift = b.Binary(Opcode::kSub, n.in(2), b.Binary(Opcode::kMul, n.in(3), scale));
  const bool by_cell = !n.Flag("spatial", true) && b.rank(scale) > 1;
  return by_cell ? ScaleAndShift(b, n.in(0), scale, shift) : ByChannel(b, n.in(0), scale, shift);
}

TensorId InstanceNormalization(Call n) {
  return ByChannel(n.b, Standardize(n.b, n.in(0), AxesFrom(n, 2), n.Float("epsilon", kUsualEpsilon)).value, n.in(1),
                   n.in(2));
}

// Before opset 21, the scale and the shift go by group.
TensorId GroupNormalization(Call n) {
  GraphBuilder& b = n.b;
  ReadStashType(n);
  const SizeList shape = b.shape(n.in(0));
  const int64_t groups = n.Int("num_groups", 0);
  if (shape.size() < 2 || groups < 1 || b.Fixed(shape[1]) % groups != 0)
    return b.Fail(Invalid("shape ", ToString(shape), " does not have its channels in ", groups, " groups"));
  const TensorId grouped = ReshapeInferring(b, n.in(0), {shape[0], groups, -1});
  const TensorId standard = Standardize(b, grouped, {2}, n.Float("epsilon", kUsualEpsilon)).value;
  if (n.opset < 21) return b.Reshape(ByChannel(b, standard, n.in(1), n.in(2)), shape);
  return ByChannel(b, b.Reshape(standard, shape), n.in(1), n.in(2));
}

TensorIds LayerNormalization(Call n) {
  ReadStashType(n);
  const Standardized x = Standardize(n.b, n.in(0), AxesFrom(n, n.Int("axis", -1)), n.Float("epsilon", kUsualEpsilon));
  for (const size_t statistic : {1, 2}) n.SetResultType({DType::kFloat32}, statistic);
  return {ScaleAndShift(n.b, x.value, n.in(1), n.optional(2)), x.mean, x.inverse_deviation};
}

TensorId RmsNormalization(Call n) {
  ReadStashType(n);
  n.SetResultType(n.TypeOfInput(1));
  const Shape axes = AxesFrom(n, n.Int("axis", -1));
  return n.b.Binary(Opcode::kMul, NormalizeByRms(n.b, n.in(0), axes, n.Float("epsilon", kUsualEpsilon)), n.in(1));
}

// A row of zeros stays that.
TensorId LpNormalization(Call n) {
  const int64_t p = n.Int("p", 2);
  if (p != 1 && p != 2) return n.b.Fail(Invalid("its p must be 1 or 2"));
  const TensorId terms = n.b.Map(n.in(0), [&](Expr x) { return p == 1 ? Abs(x) : x * x; });
  const TensorId norm = n.b.Map(Reduce(n.b, op::Reduce::kSum, terms, {n.Int("axis", -1)}),
                                [&](Expr sum) { return p == 1 ? sum : Sqrt(sum); });
  return n.b.Map(n.in(0), norm, [](Expr x, Expr size) { return Select(Equal(size, 0), size, x / size); });
}

// Inputs: x, what is added to it, the scale, the shift unless `by_rms`, and a bias. The last output is the sum.
TensorIds SkipNormalization(Call n, bool by_rms) {
  GraphBuilder& b = n.b;
  const float epsilon = n.Float("epsilon", kEpsilonOfFusedOperators);
  TensorId sum = b.Binary(Opcode::kAdd, n.in(0), n.in(1));
  if (const std::optional<TensorId> bias = n.optional(by_rms ? 3 : 4)) sum = b.Binary(Opcode::kAdd, sum, *bias);
  if (n.IsOutputRead(1) || n.IsOutputRead(2)) b.Fail(Unsupported("its outputs for training are not supported"));
  const TensorId result = by_rms ? b.Binary(Opcode::kMul, NormalizeByRms(b, sum, {-1}, epsilon), n.in(2))
                                 : ScaleAndShift(b, Standardize(b, sum, {-1}, epsilon).value, n.in(2), n.optional(3));
  return {result, sum, sum, sum};
}

// Inputs: words and segments; the tables of words, positions and segments; scale and shift; a mask; positions.
TensorIds EmbedLayerNormalization(Call n) {
  GraphBuilder& b = n.b;
  n.Ignore({"mask_index_type"});  // It only tells shape inference whether there is a second output.
  if (!HasRank(b, n.in(0), 2)) return {};
  const SizeList words = b.shape(n.in(0));
  const TensorId positions = n.has(8) ? n.in(8) : Positions(b, words[1]);
  TensorId sum = b.Binary(Opcode::kAdd, Gather(b, n.in(2), n.in(0), 0), Gather(b, n.in(3), positions, 0));
  if (n.has(1)) sum = b.Binary(Opcode::kAdd, sum, Gather(b, n.in(4), n.in(1), 0));
  n.IgnoreInput(4);
  const TensorId standard = Standardize(b, sum, {-1}, n.Float("epsilon", kEpsilonOfFusedOperators)).value;
  const auto is_word = [](Expr mask) { return Cast(Equal(mask, 1), DType::kInt32); };
  const TensorId lengths = n.has(7) ? Reduce(b, op::Reduce::kSum, b.Map(n.in(7), is_word), {1}, false)
                                    : BroadcastTo(b, b.Scalar(DType::kInt32, 0), {words[0]});
  return {ScaleAndShift(b, standard, n.in(5), n.in(6)), lengths, sum};
}

}  // namespace

void AddOnnxNormalizations(OnnxConverters& c) {
  c.Add("BatchNormalization", BatchNormalization);
  c.Add("InstanceNormalization", InstanceNormalization);
  c.Add("LpNormalization", LpNormalization);
  c.Add("GroupNormalization", GroupNormalization);
  c["LayerNormalization"] = LayerNormalization;
  c.Add("RMSNormalization", RmsNormalization);
  c.Add("SimplifiedLayerNormalization", RmsNormalization);  // onnxruntime puts it in ONNX's own domain.
  c["com.microsoft.SkipLayerNormalization"] = [](Call n) { return SkipNormalization(n, false); };
  c["com.microsoft.SkipSimplifiedLayerNormalization"] = [](Call n) { return SkipNormalization(n, true); };
  c["com.microsoft.EmbedLayerNormalization"] = EmbedLayerNormalization;
}

}  // namespace hone
