#include "src/model/import/lowering/layers.h"

#include <algorithm>
#include <cmath>

#include "src/base/arithmetic.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/shaping.h"

namespace hone {
namespace {

// Rewrites one spatial axis of a transposed convolution's weights as [stride, taps], the taps in the order in which a
// plain convolution meets them. Output q * stride + r of the full result is the sum over t of x[q - t] * w[r + t *
// stride].
TensorId SplitIntoPhases(GraphBuilder& b, TensorId weights, int64_t axis, const WindowAxis& window) {
  const auto padded_after = [&](TensorId x, int64_t along, int64_t cells) {
    Shape after(b.rank(x));
    if (b.ok()) after[along] = cells;
    return Pad(b, x, Shape(after.size()), after);
  };
  if (!b.ok()) return kNoTensor;
  Shape shape = b.shape(weights);
  shape[axis] = window.kernel * window.dilation;
  weights = b.Reshape(padded_after(Unsqueeze(b, weights, {axis + 1}), axis + 1, window.dilation - 1), shape);
  const int64_t taps = CeilDiv(window.extent(), window.stride);
  weights = padded_after(weights, axis, taps * window.stride - shape[axis]);
  shape[axis] = taps;
  shape.insert(shape.begin() + axis + 1, window.stride);
  return MoveAxis(b, Reverse(b, b.Reshape(weights, shape), axis), axis, axis + 1);
}

// x times constant weights, with this result. One matrix is a dense layer, and a batch of them a grouped convolution.
TensorId TimesWeights(GraphBuilder& b, TensorId x, TensorId weights, const Shape& result) {
  if (!b.ok()) return kNoTensor;
  Shape batch = b.shape(weights);
  const int64_t depth = b.shape(x).back();
  batch.resize(batch.size() - 2);
  while (!batch.empty() && batch.front() == 1) batch.erase(batch.begin());
  const TensorId filters = ReshapeInferring(b, SwapLastAxes(b, weights), {-1, depth});
  if (batch.empty()) return b.Reshape(Dense(b, x, filters, std::nullopt), result);
  if (!std::equal(batch.rbegin(), batch.rend(), result.rbegin() + 2)) return b.Add(op::MatMul{}, {x, weights});

  const int64_t groups = Product(batch);
  const int64_t rows = result[result.size() - 2];
  Shape every_input = result;
  every_input.back() = depth;
  const TensorId by_group = ReshapeInferring(b, BroadcastTo(b, x, every_input), {-1, groups, rows, depth});
  const TensorId image = ReshapeInferring(b, b.Transpose(by_group, {0, 2, 1, 3}), {1, -1, rows, groups * depth});
  const TensorId y = Conv(b, {.groups = groups}, image, Unsqueeze(b, filters, {1, 2}), std::nullopt);
  return b.Reshape(b.Transpose(ReshapeInferring(b, y, {-1, rows, groups, result.back()}), {0, 2, 1, 3}), result);
}

int64_t FloorDivide(int64_t a, int64_t b) { return a >= 0 ? a / b : -CeilDiv(-a, b); }

// False for a NaN or an infinity, which a file's scales can give, and which LinearTaps takes to an edge.
bool HasFraction(double coordinate) { return coordinate > std::floor(coordinate); }

std::vector<op::Resize::Tap> LinearTaps(const Coordinates& coordinates, int64_t size) {
  std::vector<op::Resize::Tap> taps;
  for (const double coordinate : coordinates) {
    const double inside = coordinate > 0 ? std::min(coordinate, static_cast<double>(size - 1)) : 0;
    const auto low = static_cast<int32_t>(inside);
    taps.push_back({low, static_cast<int32_t>(std::ceil(inside)), static_cast<float>(inside - low)});
  }
  return taps;
}

}  // namespace

bool IsSane(GraphBuilder& b, const Window& window) {
  for (const WindowAxis& axis : window) {
    if (const absl::Status status = CheckWindow(axis); !status.ok()) b.Fail(status);
  }
  return b.ok();
}

void PadSame(WindowAxis& window, int64_t size, bool odd_cell_first) {
  const int64_t total =
      std::max<int64_t>((CeilDiv(size, window.stride) - 1) * window.stride + window.extent() - size, 0);
  window.pad_before = odd_cell_first ? total - total / 2 : total / 2;
  window.pad_after = total - window.pad_before;
}

TensorId Conv(GraphBuilder& b, const op::Conv& conv, TensorId x, TensorId weights, std::optional<TensorId> bias) {
  if (!HasRank(b, weights, 4)) return kNoTensor;
  const TensorType bias_type = {conv.integer ? DType::kInt32 : b.dtype(x), {b.shape(weights)[0]}};
  if (!IsListable(b, bias_type.elements())) return kNoTensor;
  return b.Add(conv, {x, weights, bias ? ReshapeInferring(b, *bias, {-1}) : b.Constant(Array(bias_type))});
}

TensorId Dense(GraphBuilder& b, TensorId x, TensorId weights, std::optional<TensorId> bias) {
  if (!HasRank(b, weights, 2)) return kNoTensor;
  return Conv(b, {.dense = true}, x, Unsqueeze(b, weights, {1, 2}), bias);
}

TensorId MatMul(GraphBuilder& b, TensorId left, TensorId right) {
  if (b.rank(right) == 1) return Squeeze(b, MatMul(b, left, Unsqueeze(b, right, {1})), {-1});
  if (b.rank(left) == 1) return Squeeze(b, MatMul(b, Unsqueeze(b, left, {0}), right), {-2});
  if (!b.ok()) return kNoTensor;
  const absl::StatusOr<std::vector<TensorType>> types = InferTypes(op::MatMul{}, {b.type(left), b.type(right)});
  if (!types.ok()) return b.Fail(types.status());
  const Shape& shape = types->front().shape;
  if (IsFloat(b.dtype(left)) && Product(shape) > 0) {
    if (b.IsKnown(right)) return TimesWeights(b, left, right, shape);
    Shape swapped = shape;
    std::swap(swapped.back(), swapped[swapped.size() - 2]);
    if (b.IsKnown(left))
      return SwapLastAxes(b, TimesWeights(b, SwapLastAxes(b, right), SwapLastAxes(b, left), swapped));
  }
  return b.Add(op::MatMul{}, {left, right});
}

// A plain convolution makes all stride x stride phases of the output as channels, so nothing is multiplied by a gap.
TensorId TransposedConv(GraphBuilder& b, const Window& window, int64_t groups, std::array<int64_t, 2> size, TensorId x,
                        TensorId weights, std::optional<TensorId> bias) {
  if (!HasRank(b, x, 4) || !HasRank(b, weights, 4)) return kNoTensor;
  const Shape filter = b.shape(weights);
  if (groups < 1 || std::min(size[0], size[1]) < 1 || std::max(size[0], size[1]) > kMaxTensorBytes) {
    return b.Fail(Invalid("its groups or its output size are out of range"));
  }
  const int64_t outputs = filter[0] / groups;
  op::Conv conv = {.groups = groups};
  Shape crop(2);
  for (int axis = 0; axis < 2; ++axis) {
    const WindowAxis& w = window[axis];
    const int64_t taps = CeilDiv(w.extent(), w.stride);
    const int64_t first = std::min(FloorDivide(w.pad_before, w.stride), taps - 1);
    const int64_t end = -FloorDivide(-w.pad_before - size[axis], w.stride);
    conv.window[axis] = {
        .kernel = taps, .pad_before = taps - 1 - first, .pad_after = std::max<int64_t>(end - b.shape(x)[axis + 1], 0)};
    crop[axis] = w.pad_before - first * w.stride;
  }
  weights = b.Reshape(weights, {groups, outputs, filter[1], filter[2], filter[3]});
  weights =
      b.Transpose(SplitIntoPhases(b, SplitIntoPhases(b, weights, 3, window[1]), 2, window[0]), {0, 2, 4, 1, 3, 5, 6});
  weights = ReshapeInferring(b, weights, {-1, conv.window[0].kernel, conv.window[1].kernel, filter[3]});
  if (bias) bias = BroadcastTo(b, b.Reshape(*bias, {groups, 1, outputs}), {window[0].stride * window[1].stride, 1});

  TensorId y = Conv(b, conv, x, weights, bias);
  if (!b.ok()) return kNoTensor;
  const Shape phases = b.shape(y);
  y = b.Reshape(y, {phases[0], phases[1], phases[2], groups, window[0].stride, window[1].stride, outputs});
  y = b.Reshape(b.Transpose(y, {0, 1, 4, 2, 5, 3, 6}),
                {phases[0], phases[1] * window[0].stride, phases[2] * window[1].stride, filter[0]});
  return SliceAxis(b, SliceAxis(b, y, 1, crop[0], crop[0] + size[0]), 2, crop[1], crop[1] + size[1]);
}

TensorId Pool(GraphBuilder& b, op::Pool::Kind kind, const Window& window, TensorId x, const Window& counted) {
  if (!b.ok()) return kNoTensor;
  op::Pool pool = {.kind = kind, .window = window};
  const absl::StatusOr<std::vector<TensorType>> types = InferTypes(pool, {b.type(x)});
  if (!types.ok()) return b.Fail(types.status());
  if (kind != op::Pool::kAverage) return b.Add(pool, {x});
  for (int axis = 0; axis < 2; ++axis) {
    const WindowAxis& w = window[axis];
    const int64_t end = b.shape(x)[axis + 1] + counted[axis].pad_after;
    if (!IsListable(b, types->front().shape[axis + 1])) return kNoTensor;
    for (int64_t output = 0; output < types->front().shape[axis + 1]; ++output) {
      const int64_t cells = w.TapsBelow(output, end) - w.TapsBelow(output, -counted[axis].pad_before);
      pool.divisors[axis].push_back(std::max<int64_t>(cells, 1));
    }
  }
  return b.Add(pool, {x});
}

TensorId Reduce(GraphBuilder& b, op::Reduce::Kind kind, TensorId x, const Shape& axes, bool keep_axes) {
  const Shape reduced = ResolveAxes(b, axes, b.rank(x));
  if (reduced.empty()) return x;
  const DType dtype = b.dtype(x);
  Shape shape = b.shape(x);
  int64_t count = 1;
  for (const int64_t axis : reduced) count *= std::exchange(shape[axis], 1);
  const bool integer_mean = kind == op::Reduce::kMean && !IsFloat(dtype);
  if (integer_mean) kind = op::Reduce::kSum;
  if (integer_mean && !IsReal(dtype)) x = b.Convert(x, DType::kInt64);  // The sum may not fit where the mean does.

  // Gathers the reduced axes behind the first of them.
  const int64_t end = reduced[0] + std::ssize(reduced);
  for (int64_t i = 1; i < std::ssize(reduced); ++i) x = MoveAxis(b, x, reduced[i], reduced[0] + i);
  TensorId y = b.Reshape(b.Add(op::Reduce{kind, reduced[0], end}, {x}), shape);
  if (integer_mean) y = b.Map(y, [&](Expr sum) { return sum / static_cast<double>(count); });
  y = b.Convert(y, dtype);
  return keep_axes ? y : Squeeze(b, y, reduced);
}

TensorId CumulativeSum(GraphBuilder& b, TensorId x, int64_t axis, bool exclusive, bool reverse) {
  const std::optional<int64_t> along = ResolveAxis(b, axis, b.rank(x));
  if (!along) return kNoTensor;
  const auto in_order = [&](TensorId values) { return reverse ? Reverse(b, values, *along) : values; };
  Shape before(b.rank(x));
  before[*along] = 1;
  TensorId terms = in_order(x);
  // Padding comes first, so that nothing is empty where an open axis has one cell.
  if (exclusive) terms = SliceAxis(b, Pad(b, terms, before, Shape(before.size())), *along, 0, -1);
  return in_order(b.Add(op::CumulativeSum{*along}, {terms}));
}

TensorId ArgExtreme(GraphBuilder& b, op::ArgExtreme arg, TensorId x, bool keep_axis) {
  arg.axis = ResolveAxis(b, arg.axis, b.rank(x)).value_or(0);
  const TensorId positions = b.Add(arg, {x});
  return keep_axis ? positions : Squeeze(b, positions, {arg.axis});
}

TensorId Softmax(GraphBuilder& b, TensorId x, const Shape& axes, bool logarithm, float beta) {
  const TensorId largest = Reduce(b, op::Reduce::kMax, x, axes);
  const TensorId shifted =
      b.Map(x, largest, [&](Expr value, Expr top) { return beta == 1 ? value - top : (value - top) * beta; });
  const TensorId powers = b.Map(shifted, beta >= 0 ? ExpUpToOne : Exp);
  if (!logarithm) {
    const TensorId total = Reduce(b, op::Reduce::kSum, powers, axes);
    return b.Binary(Opcode::kMul, powers, b.Map(total, [](Expr sum) { return 1 / sum; }));
  }

  // The powers that are 1 are counted apart, so that tiny ones are not lost in a sum with them.
  const auto sum_of = [&](Expr (*term)(Expr)) { return Reduce(b, op::Reduce::kSum, b.Map(powers, term), axes); };
  const TensorId ones = sum_of([](Expr power) { return Cast(Equal(power, 1), DType::kFloat32); });
  const TensorId rest = sum_of([](Expr power) { return Select(Equal(power, 1), power.Constant(0), power); });
  const TensorId log_total = b.Map(ones, rest, [](Expr count, Expr small) { return LogOfOnePlus(count - 1 + small); });
  return b.Binary(Opcode::kSub, shifted, log_total);
}

Standardized Standardize(GraphBuilder& b, TensorId x, const Shape& axes, float epsilon) {
  const TensorId mean = Reduce(b, op::Reduce::kMean, x, axes);
  const TensorId centered = b.Binary(Opcode::kSub, x, mean);
  const TensorId variance = Reduce(b, op::Reduce::kMean, b.Map(centered, [](Expr v) { return v * v; }), axes);
  const TensorId inverse = b.Map(variance, [&](Expr v) { return 1 / Sqrt(v + epsilon); });
  return {b.Binary(Opcode::kMul, centered, inverse), mean, inverse};
}

TensorId NormalizeByRms(GraphBuilder& b, TensorId x, const Shape& axes, float epsilon) {
  const TensorId mean_square = Reduce(b, op::Reduce::kMean, b.Map(x, [](Expr v) { return v * v; }), axes);
  return b.Binary(Opcode::kMul, x, b.Map(mean_square, [&](Expr v) { return 1 / Sqrt(v + epsilon); }));
}

TensorId ResizeNearest(GraphBuilder& b, TensorId x, int64_t axis, const Coordinates& coordinates) {
  HONE_CHECK(std::ranges::none_of(coordinates, HasFraction));
  if (!b.ok()) return kNoTensor;
  const int64_t size = b.shape(x)[axis];
  Shape sources;
  for (const op::Resize::Tap& tap : LinearTaps(coordinates, size)) sources.push_back(tap.low);
  return std::ssize(sources) == size && sources == Iota(size) ? x : Gather(b, x, b.Ints(sources), axis);
}

TensorId ResizeBilinear(GraphBuilder& b, TensorId x, const Coordinates& rows, const Coordinates& columns) {
  if (!HasRank(b, x, 4)) return kNoTensor;
  return b.Add(op::Resize{{LinearTaps(rows, b.shape(x)[1]), LinearTaps(columns, b.shape(x)[2])}}, {x});
}

}  // namespace hone
