// ONNX's convolutions, pools, products and reductions. Images are wrapped in transposes, which a pass later cancels.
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

// [N,C,W] or [N,C,H,W] as [N,H,W,C]. Weights go the same way.
TensorId ToImage(GraphBuilder& b, TensorId x) {
  if (b.rank(x) > 4) return b.Fail(Unsupported("it has ", b.rank(x) - 2, " spatial axes, and hone handles 1 or 2"));
  const TensorId moved = MoveAxis(b, x, 1, -1);
  const TensorId image = b.rank(x) == 3 ? Unsqueeze(b, moved, {1}) : moved;
  return HasRank(b, image, 4) ? image : kNoTensor;
}

TensorId FromImage(GraphBuilder& b, TensorId image, int64_t rank) {
  return MoveAxis(b, rank == 3 ? Squeeze(b, image, {1}) : image, -1, 1);
}

// An attribute with `lists` values for each spatial axis, as if there were always two axes.
Shape PerAxis(Call n, const std::string& name, int64_t spatial_axes, int64_t absent, int64_t lists = 1) {
  Shape values = n.Ints(name, {});
  if (!values.empty() && std::ssize(values) != spatial_axes * lists) {
    n.b.Fail(Invalid("its attribute ", name, " has ", values.size(), " values for ", spatial_axes, " spatial axes"));
  }
  if (values.empty() || !n.b.ok()) return Shape(2 * lists, absent);
  for (int64_t list = 0; list < lists && spatial_axes == 1; ++list) values.insert(values.begin() + 2 * list, absent);
  return values;
}

std::string AutoPad(Call n) { return n.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}); }

// With the padding that `pads` gives.
std::optional<Window> ExplicitWindow(Call n, int64_t spatial_axes, const Shape& kernel) {
  const Shape strides = PerAxis(n, "strides", spatial_axes, 1);
  const Shape dilations = PerAxis(n, "dilations", spatial_axes, 1);
  Shape pads = PerAxis(n, "pads", spatial_axes, 0, 2);
  if (AutoPad(n) == "VALID") pads = Shape(4);
  if (n.Has("kernel_shape") && PerAxis(n, "kernel_shape", spatial_axes, 1) != kernel)
    n.b.Fail(Invalid("its kernel_shape does not match its weights"));
  Window window;
  for (int axis = 0; axis < 2; ++axis)
    window[axis] = {kernel[axis], strides[axis], dilations[axis], pads[axis], pads[axis + 2]};
  return IsSane(n.b, window) ? std::optional(window) : std::nullopt;
}

bool PadsSame(Call n) { return AutoPad(n).starts_with("SAME"); }

// Where "same" windows leave more than `most_unread` cells at the end, onnxruntime moves them, by no rule of the
// standard.
std::optional<Window> WindowOver(Call n, TensorId image, int64_t spatial_axes, const Shape& kernel,
                                 int64_t most_unread) {
  std::optional<Window> window = ExplicitWindow(n, spatial_axes, kernel);
  for (int axis = 0; axis < 2 && window && PadsSame(n); ++axis) {
    SizedWindowAxis& w = (*window)[axis];
    const Size size = n.b.shape(image)[axis + 1];
    const bool lower = AutoPad(n) == "SAME_LOWER";
    w = w.PaddedSame(size, lower);
    const Size excess = size - (CeilDivide(size, w.stride) - 1) * w.stride - w.extent() - most_unread - (lower ? 1 : 0);
    constexpr const char* kCause =
        "runtimes differ on auto_pad with a stride this far above the kernel; give pads instead";
    if (excess.least() > 0) n.b.Fail(Unsupported(kCause));
    n.b.Require(AtMost(excess, 0), kCause);
  }
  return window;
}

TensorId ConvTranspose(Call n) {
  GraphBuilder& b = n.b;
  const int64_t rank = b.rank(n.in(0));
  const TensorId x = ToImage(b, n.in(0));
  const TensorId stored = ToImage(b, n.in(1));  // [C,KH,KW,O/groups]
  const int64_t groups = n.Int("group", 1);
  if (groups < 1) b.Fail(Invalid("it has ", groups, " groups"));
  if (!b.ok()) return kNoTensor;
  const Shape f = b.Fixed(b.shape(stored));
  const TensorId grouped = b.Transpose(b.Reshape(stored, {groups, f[0] / groups, f[1], f[2], f[3]}), {0, 4, 2, 3, 1});
  const TensorId weights = ReshapeInferring(b, grouped, {-1, f[1], f[2], f[0] / groups});
  std::optional<Window> window = ExplicitWindow(n, rank - 2, {f[1], f[2]});
  const Shape extra = PerAxis(n, "output_padding", rank - 2, 0);
  const Shape wanted = PerAxis(n, "output_shape", rank - 2, 1);
  if (!CheckLimits({DType::kInt8, extra}).ok() || !CheckLimits({DType::kInt8, wanted}).ok())
    b.Fail(Invalid("its output size is out of range"));
  if (!window || !b.ok()) return kNoTensor;

  SizeList size(2);
  for (int axis = 0; axis < 2; ++axis) {
    SizedWindowAxis& w = (*window)[axis];
    const Size inputs = b.shape(x)[axis + 1];
    const Size full = (inputs - 1) * w.stride + w.extent() + extra[axis];
    // Where the kernel is shorter than the stride, onnxruntime adds no cells to reach the "same" size.
    size[axis] = n.Has("output_shape") ? wanted[axis]
                 : PadsSame(n)         ? Lesser(inputs * w.stride, full)
                                       : full - w.pad_before - w.pad_after;
    if (n.Has("output_shape") || PadsSame(n)) {
      const Size total = Greater(full - size[axis], 0);
      w.pad_before = AutoPad(n) == "SAME_UPPER" ? FloorDivide(total, 2) : CeilDivide(total, 2);
    }
  }
  return FromImage(b, TransposedConv(b, *window, groups, size, x, weights, n.optional(2)), rank);
}

TensorId Pooling(Call n, op::Pool::Kind kind) {
  const int64_t rank = n.b.rank(n.in(0));
  const TensorId image = ToImage(n.b, n.in(0));
  std::optional<Window> window =
      WindowOver(n, image, rank - 2, PerAxis(n, "kernel_shape", rank - 2, 1), /*most_unread=*/1);
  if (!window) return kNoTensor;
  n.Ignore({"storage_order"});  // It is of the indices, an output that is refused.
  const Window counted = n.Flag("count_include_pad") ? *window : Window();
  if (n.Int("ceil_mode", 0) != 0) {
    for (int axis = 0; axis < 2; ++axis) (*window)[axis] = (*window)[axis].RoundingUp(n.b.shape(image)[axis + 1]);
  }
  return FromImage(n.b, Pool(n.b, kind, *window, image, counted), rank);
}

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

TensorId OnnxConv(Call n, TensorId x, TensorId weights, std::optional<TensorId> bias,
                  const std::optional<IntegerOperands>& integer) {
  const int64_t rank = n.b.rank(x);
  TensorId image = ToImage(n.b, x);
  const TensorId filter = ToImage(n.b, weights);
  if (!HasRank(n.b, weights, rank)) return kNoTensor;
  const std::optional<Window> window =
      WindowOver(n, image, rank - 2, n.b.Fixed(n.b.shape(filter).Part(1, 3)), /*most_unread=*/2);
  if (!window) return kNoTensor;
  op::Conv conv = {.window = *window, .groups = n.Int("group", 1)};
  if (integer && integer->arriving) {
    const auto& [of_image, of_filters] = *integer->arriving;
    return FromImage(n.b, ConvOfBytes(n.b, *window, {image, of_image}, {filter, of_filters}), rank);
  }
  if (integer) conv.integer = integer->conv;
  if (integer && integer->padding) {
    auto& [rows, columns] = conv.window;
    image = Pad(n.b, image, {0, std::exchange(rows.pad_before, 0), std::exchange(columns.pad_before, 0), 0},
                {0, std::exchange(rows.pad_after, 0), std::exchange(columns.pad_after, 0), 0}, Border::kConstant,
                integer->padding);
  }
  return FromImage(n.b, Conv(n.b, conv, image, filter, bias), rank);
}

void AddOnnxLayers(OnnxConverters& c) {
  c.Add("Conv", [](Call n) { return OnnxConv(n, n.in(0), n.in(1), n.optional(2)); });
  c.Add("ConvTranspose", ConvTranspose);
  c.Add("Gemm", Gemm);
  c.Add("MatMul", [](Call n) { return MatMul(n.b, n.in(0), n.in(1)); });
  c.Add("MaxPool", [](Call n) { return Pooling(n, op::Pool::kMax); });
  c.Add("AveragePool", [](Call n) { return Pooling(n, op::Pool::kAverage); });
  c.Add("Softmax", [](Call n) { return SoftmaxOf(n, false); });
  c.Add("LogSoftmax", [](Call n) { return SoftmaxOf(n, true); });
  c["TopK"] = TopK;
  c.Add("NonMaxSuppression", NonMaxSuppression);
  AddReductions(c);
}

}  // namespace hone
