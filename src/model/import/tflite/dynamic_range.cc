#include "src/model/import/tflite/dynamic_range.h"

#include "src/model/builder/deep_sums.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"

namespace hone {
namespace {

// The inverse of a narrower range could overflow, so its values count as zeros.
constexpr double kNarrowestRange = 1e-30;

// Each has one value for each row or image, and broadcasts against the input and the output.
struct Rounding {
  TensorId steps_per_unit;
  TensorId scale;
  TensorId zero_point;  // uint8.
};

// The lowest or the highest value of each image. Its rows go first, because a row's two extremes are found in one pass.
TensorId ExtremeOfImages(GraphBuilder& b, op::Reduce::Kind kind, TensorId rows) {
  return Unsqueeze(b, Reduce(b, kind, Reduce(b, kind, rows, {2}), {1}), {3});
}

Rounding FindRounding(GraphBuilder& b, const op::Conv& conv, TensorId x) {
  const SizeList shape = b.shape(x);
  const TensorId rows = conv.dense ? x : b.Reshape(x, {shape[0], shape[1], shape[2] * shape[3]});
  const auto extreme = [&](op::Reduce::Kind kind) {
    return conv.dense ? Reduce(b, kind, rows, {-1}) : ExtremeOfImages(b, kind, rows);
  };
  const TensorId low = extreme(op::Reduce::kMin);
  const TensorId high = extreme(op::Reduce::kMax);
  const TensorId range = b.Map(low, high, [](Expr l, Expr h) { return Max(h, 0) - Min(l, 0); });
  const TensorId steps_per_unit =
      b.Map(range, [](Expr r) { return Select(r < kNarrowestRange, r.Constant(0), UINT8_MAX / r); });
  const TensorId scale = b.Map(range, [](Expr r) { return r / UINT8_MAX; });
  const TensorId zero_point =
      b.Map(low, steps_per_unit, [](Expr l, Expr steps) { return RoundInto(0 - l * steps, OutputRange()); });
  return {steps_per_unit, scale, zero_point};
}

TensorId Rounded(GraphBuilder& b, TensorId x, const Rounding& rounding) {
  return b.MapAll({x, rounding.steps_per_unit, rounding.zero_point}, [](const std::vector<Expr>& in) {
    return RoundInto(in[0] * in[1] + Cast(in[2], DType::kFloat32), OutputRange());
  });
}

// A task pads with a zero point that is known when it is built, so this one's padding is taken out of its window.
TensorId RoundedAndPadded(GraphBuilder& b, op::Conv& conv, TensorId x, const Rounding& rounding) {
  if (conv.dense) return Rounded(b, x, rounding);
  auto& [rows, columns] = conv.window;
  const SizeList before = {0, std::exchange(rows.pad_before, 0), std::exchange(columns.pad_before, 0), 0};
  const SizeList after = {0, std::exchange(rows.pad_after, 0), std::exchange(columns.pad_after, 0), 0};
  // Bytes are cheaper to pad, but a Pad has one filling for all images.
  if (b.shape(x)[0] != 1) return Rounded(b, Pad(b, x, before, after), rounding);
  return Pad(b, Rounded(b, x, rounding), before, after, Border::kConstant, b.Reshape(rounding.zero_point, {}));
}

}  // namespace

std::optional<TensorId> DynamicRangeLayer(GraphBuilder& b, op::Conv conv, TensorId x, TensorId weights,
                                          std::optional<TensorId> bias) {
  const auto stored = b.MadeBy<op::Dequantize>(weights);
  if (!stored || !b.IsKnown(weights) || b.dtype(stored->inputs[0]) != DType::kInt8) return std::nullopt;
  const Quantization& q = stored->op.quantization;
  const Array filters = *b.graph().constant(stored->inputs[0]);
  const int64_t outputs = filters.shape()[0];
  const bool fits = InferTypes(conv, {b.type(x), b.type(weights), {DType::kFloat32, {outputs}}}).ok();
  if (!fits || (!q.per_tensor() && q.axis != 0) || Product(filters.shape(), 1) > passes::kSafeDepth)
    return std::nullopt;
  if (bias && b.type(*bias).elements() != outputs) return std::nullopt;

  op::IntegerConv integer;
  Array filter_sums({DType::kInt32, {outputs}});
  Array weight_scales({DType::kFloat32, {outputs}});
  for (int64_t o = 0; o < outputs; ++o) {
    integer.weight_zero_points.push_back(q.zero_point(o));
    const FilterSums sums = SumFilter(filters, o, q.zero_point(o));
    filter_sums.SetInt(o, sums.positive - sums.negative);
    weight_scales.SetDouble(o, q.scale(o));
  }
  conv.integer = integer;

  const Rounding rounding = FindRounding(b, conv, x);
  const TensorId input = RoundedAndPadded(b, conv, x, rounding);
  const TensorId sums = Conv(b, conv, input, stored->inputs[0], std::nullopt);
  const TensorId real =
      b.MapAll({sums, rounding.zero_point, b.Constant(filter_sums), rounding.scale, b.Constant(weight_scales)},
               [](const std::vector<Expr>& in) {
                 return Cast(in[0] - Cast(in[1], DType::kInt32) * in[2], DType::kFloat32) * in[3] * in[4];
               });
  return bias ? b.Binary(Opcode::kAdd, real, b.Reshape(*bias, {outputs})) : real;
}

}  // namespace hone
