// ONNX's products, reductions and selections.
#include <cmath>

#include "src/base/arithmetic.h"
#include "src/model/graph/float_bits.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/selection.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

TensorId Gemm(Call n) {
  GraphBuilder& b = n.b;
  n.Ignore({"broadcast"});  // Without it, C has the product's shape.
  if (!HasRank(b, n.in(1), 2)) return kNoTensor;
  const auto scaled = [&](TensorId x, float factor) {
    if (factor == 1) return x;
    if (auto source = b.MadeBy<op::Dequantize>(x); source && factor > 0) {  // Keeps the product on the integer kernels.
      for (float& scale : source->op.quantization.scales) scale *= factor;
      return b.Add(source->op, source->inputs);
    }
    if (!IsReal(b.dtype(x)) && factor != std::floor(factor))
      return b.Fail(Unsupported("alpha and beta must be whole numbers for integers"));
    return b.Map(x, [&](Expr value) { return value * factor; });
  };
  const float alpha = n.Float("alpha", 1);
  const float beta = n.Float("beta", 1);
  const bool scale_input = alpha > 0 && b.MadeBy<op::Dequantize>(n.in(0)).has_value();
  const bool swaps_left = n.Flag("transA") && b.rank(n.in(0)) > 1;
  const TensorId left = scaled(swaps_left ? SwapLastAxes(b, n.in(0)) : n.in(0), scale_input ? alpha : 1);
  const TensorId right = n.Flag("transB") ? SwapLastAxes(b, n.in(1)) : n.in(1);
  const TensorId product = scaled(MatMul(b, left, right), scale_input ? 1 : alpha);
  const std::optional<TensorId> addend = n.optional(2);
  return addend && beta != 0 ? b.Binary(Opcode::kAdd, product, scaled(*addend, beta)) : product;
}

TensorId SoftmaxOf(Call n, bool logarithm) {
  return Softmax(n.b, n.in(0), n.opset >= 13 ? Shape{n.Int("axis", -1)} : AxesFrom(n, n.Int("axis", 1)), logarithm);
}

Shape ReducedAxes(Call n) {
  const bool none_means_none = n.Flag("noop_with_empty_axes");
  const Shape axes = n.IntsFromEither("axes", 1);
  return axes.empty() && !none_means_none ? Iota(n.b.rank(n.in(0))) : axes;
}

// The largest value is taken out first, so that no power overflows.
TensorId LogSumExp(Call n) {
  GraphBuilder& b = n.b;
  const Shape axes = ReducedAxes(n);
  const TensorId shift = b.Map(Reduce(b, op::Reduce::kMax, n.in(0), axes),
                               [](Expr top) { return Select(Abs(top) < kInfinity, top, top.Constant(0)); });
  const TensorId sum = Reduce(b, op::Reduce::kSum, b.Map(b.Binary(Opcode::kSub, n.in(0), shift), Exp), axes);
  const TensorId result = b.Binary(Opcode::kAdd, b.Map(sum, Log), shift);
  return n.Flag("keepdims", true) || axes.empty() ? result : Squeeze(b, result, axes);
}

TensorId Reduction(Call n, op::Reduce::Kind kind, Expr (*before)(Expr), Expr (*after)(Expr)) {
  return n.b.Map(Reduce(n.b, kind, n.b.Map(n.in(0), before), ReducedAxes(n), n.Flag("keepdims", true)), after);
}

TensorId ArgOf(Call n, bool minimum) {
  return ArgExtreme(n.b, {n.Int("axis", 0), minimum, n.Int("select_last_index", 0) != 0}, n.in(0),
                    n.Int("keepdims", 1) != 0);
}

TensorIds TopK(Call n) {
  const int64_t axis = n.Int("axis", -1);
  n.Ignore({"sorted"});  // Without it, any order will do.
  const op::TopK top = {n.has(1) ? n.OneSize(1) : n.Int("k", 1), n.Int("largest", 1) != 0};
  TensorIds results = n.b.AddWithOutputs(top, {MoveAxis(n.b, n.in(0), axis, -1)}, 2);
  for (TensorId& result : results) result = MoveAxis(n.b, result, -1, axis);
  return results;
}

TensorId NonMaxSuppression(Call n) {
  GraphBuilder& b = n.b;
  if (!HasRank(b, n.in(0), 3)) return kNoTensor;
  const auto optional = [&](size_t index, DType dtype, double absent) {
    return n.has(index) ? n.in(index) : b.Scalar(dtype, absent);
  };
  const TensorId limit = optional(2, DType::kInt64, 0);
  const std::optional<Array> known_limit = b.Value(limit);
  const int64_t most =
      known_limit && known_limit->size() == 1 ? std::max<int64_t>(known_limit->IntAt(0), 0) : kUnbounded;
  const op::NonMaxSuppression nms = {Lesser(b.shape(n.in(0))[1], most), n.Int("center_point_box", 0) != 0};
  const TensorIds selected = b.AddWithOutputs(
      nms, {n.in(0), n.in(1), optional(3, DType::kFloat32, 0), optional(4, DType::kFloat32, op::Clamp().min), limit},
      2);
  return FirstRows(b, selected[0], selected[1]);
}

void AddReductions(OnnxConverters& c) {
  constexpr auto kSame = [](Expr x) { return x; };
  constexpr auto kSquare = [](Expr x) { return x * x; };
  const auto add = [&](const char* name, op::Reduce::Kind kind, Expr (*before)(Expr), Expr (*after)(Expr)) {
    c.Add(name, [=](Call n) { return Reduction(n, kind, before, after); });
  };
  add("ReduceSum", op::Reduce::kSum, kSame, kSame);
  add("ReduceMean", op::Reduce::kMean, kSame, kSame);
  add("ReduceMax", op::Reduce::kMaxOrNan, kSame, kSame);
  add("ReduceMin", op::Reduce::kMinOrNan, kSame, kSame);
  add("ReduceProd", op::Reduce::kProduct, kSame, kSame);
  add("ReduceL1", op::Reduce::kSum, Abs, kSame);
  add("ReduceL2", op::Reduce::kSum, kSquare, Sqrt);
  add("ReduceSumSquare", op::Reduce::kSum, kSquare, kSame);
  add("ReduceLogSum", op::Reduce::kSum, kSame, Log);
  c.Add("ReduceLogSumExp", LogSumExp);
  c.Add("CumSum", [](Call n) { return CumulativeSum(n.b, n.in(0), n.Int(1), n.Flag("exclusive"), n.Flag("reverse")); });
  c.Add("GlobalAveragePool", [](Call n) { return Reduce(n.b, op::Reduce::kMean, n.in(0), AxesFrom(n, 2)); });
  c.Add("GlobalMaxPool", [](Call n) { return Reduce(n.b, op::Reduce::kMaxOrNan, n.in(0), AxesFrom(n, 2)); });
  c.Add("ArgMax", [](Call n) { return ArgOf(n, false); });
  c.Add("ArgMin", [](Call n) { return ArgOf(n, true); });
}

}  // namespace

void AddOnnxLayers(OnnxConverters& c) {
  c.Add("Gemm", Gemm);
  c.Add("MatMul", [](Call n) { return MatMul(n.b, n.in(0), n.in(1)); });
  c.Add("Softmax", [](Call n) { return SoftmaxOf(n, false); });
  c.Add("LogSoftmax", [](Call n) { return SoftmaxOf(n, true); });
  c["TopK"] = TopK;
  c.Add("NonMaxSuppression", NonMaxSuppression);
  AddReductions(c);
}

}  // namespace hone
