#include "src/model/import/lowering/layers.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "src/base/arithmetic.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/shaping.h"

namespace hone {
namespace {

// Weights settle how many channels an input has that leaves them open.
TensorId WithChannels(GraphBuilder& b, TensorId x, const Size& channels) {
  SizeList shape = b.shape(x);
  if (shape.empty() || shape.back().known()) return x;
  b.Require(Same(shape.back(), channels), "its input has ", shape.back(), " channels, and its weights are for ",
            channels);
  shape.back() = channels;
  return b.Reshape(x, shape);
}

// x times constant weights, with this result. One matrix is a dense layer, and a batch of them a grouped convolution.
TensorId TimesWeights(GraphBuilder& b, TensorId x, TensorId weights, const SizeList& result) {
  if (!b.ok()) return kNoTensor;
  Shape batch = b.Fixed(b.shape(weights));
  const int64_t depth = batch[batch.size() - 2];
  x = WithChannels(b, x, depth);
  batch.resize(batch.size() - 2);
  while (!batch.empty() && batch.front() == 1) batch.erase(batch.begin());
  const TensorId filters = ReshapeInferring(b, SwapLastAxes(b, weights), {-1, depth});
  if (batch.empty()) return b.Reshape(Dense(b, x, filters, std::nullopt), result);
  if (!std::equal(batch.rbegin(), batch.rend(), result.rbegin() + 2)) return b.Add(op::MatMul{}, {x, weights});

  const int64_t groups = Product(batch);
  const Size rows = result[result.size() - 2];
  SizeList every_input = result;
  every_input.back() = depth;
  const TensorId by_group = ReshapeInferring(b, BroadcastTo(b, x, every_input), {-1, groups, rows, depth});
  const TensorId image = ReshapeInferring(b, b.Transpose(by_group, {0, 2, 1, 3}), {1, -1, rows, groups * depth});
  const TensorId y = Conv(b, {.groups = groups}, image, Unsqueeze(b, filters, {1, 2}), std::nullopt);
  return b.Reshape(b.Transpose(ReshapeInferring(b, y, {-1, rows, groups, result.back()}), {0, 2, 1, 3}), result);
}

}  // namespace

bool IsSane(GraphBuilder& b, const Window& window) {
  Needs implied = Needs::Implied();
  for (const SizedWindowAxis& axis : window) b.Fail(CheckWindow(axis, implied));
  return b.ok();
}

TensorId Conv(GraphBuilder& b, const op::Conv& conv, TensorId x, TensorId weights, std::optional<TensorId> bias) {
  if (!HasRank(b, weights, 4)) return kNoTensor;
  const TensorType bias_type = {conv.integer ? DType::kInt32 : b.dtype(x), {b.Fixed(b.shape(weights))[0]}};
  if (!IsListable(b, bias_type.elements())) return kNoTensor;
  x = WithChannels(b, x, b.shape(weights)[3] * conv.groups);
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
  const SizeList& shape = types->front().shape;
  if (IsFloat(b.dtype(left)) && !types->front().is_empty()) {
    if (b.IsKnown(right)) return TimesWeights(b, left, right, shape);
    SizeList swapped = shape;
    std::swap(swapped.back(), swapped[swapped.size() - 2]);
    if (b.IsKnown(left))
      return SwapLastAxes(b, TimesWeights(b, SwapLastAxes(b, right), SwapLastAxes(b, left), swapped));
  }
  return b.Add(op::MatMul{}, {left, right});
}

// The bytes are multiplied as they are, and their zero points are taken out afterwards:
//
//   sum((a - za) (b - zb))  =  sum(a b)  -  zb sum(a)  -  za sum(b - zb)
TensorId MatMulOfBytes(GraphBuilder& b, const Bytes& left, const Bytes& right) {
  const auto widened = [&](const Bytes& side) { return b.Convert(side.values, DType::kInt32); };
  const auto less_product = [&](TensorId sums, TensorId x, TensorId y) {
    return b.MapAll({sums, x, y}, [](const std::vector<Expr>& in) { return in[0] - in[1] * in[2]; });
  };
  TensorId sums = MatMul(b, widened(left), widened(right));
  if (right.zero_points)
    sums = less_product(sums, *right.zero_points, Reduce(b, op::Reduce::kSum, widened(left), {-1}));
  if (!left.zero_points || !b.ok()) return sums;
  TensorId column_sums = Reduce(b, op::Reduce::kSum, widened(right), {-2});
  if (right.zero_points)
    column_sums = less_product(column_sums, *right.zero_points, b.SizeAs(DType::kInt32, b.shape(left.values).back()));
  return less_product(sums, *left.zero_points, column_sums);
}

// Each pixel's window becomes a row, from one slice of the padded image for each tap.
TensorId ConvOfBytes(GraphBuilder& b, Window window, const Bytes& image, const Bytes& filters) {
  const SizeList filter = b.shape(filters.values);
  // This product is never computed. It checks the shapes, and gives that of the result.
  const TensorId plain = Conv(b, {.window = window}, b.Convert(image.values, DType::kInt32),
                              b.Convert(filters.values, DType::kInt32), std::nullopt);
  if (!b.ok()) return kNoTensor;
  const SizeList result = b.shape(plain);
  const auto& [rows, columns] = window;
  const TensorId filling = b.Convert(image.zero_points.value_or(b.Scalar(DType::kInt32, 0)), b.dtype(image.values));
  const TensorId padded = Pad(b, WithChannels(b, image.values, filter[3]), {0, rows.pad_before, columns.pad_before, 0},
                              {0, rows.pad_after, columns.pad_after, 0}, Border::kConstant, filling);
  TensorIds taps;
  for (int64_t down = 0; down < rows.kernel; ++down) {
    for (int64_t across = 0; across < columns.kernel; ++across) {
      taps.push_back(b.Add(op::Slice{{0, down * rows.dilation, across * columns.dilation, 0},
                                     {1, rows.stride, columns.stride, 1},
                                     {result[0], result[1], result[2], filter[3]}},
                           {padded}));
    }
  }
  const Size depth = Product(filter, 1);
  const TensorId windows = b.Reshape(Concat(b, taps, 3), {Product(result, 0, 3), depth});
  const TensorId by_column = SwapLastAxes(b, b.Reshape(filters.values, {filter[0], depth}));
  return b.Reshape(MatMulOfBytes(b, {windows, image.zero_points}, {by_column, filters.zero_points}), result);
}

TensorId SplitIntoPhases(GraphBuilder& b, TensorId weights, int64_t axis, const SizedWindowAxis& window) {
  const auto padded_after = [&](TensorId x, int64_t along, int64_t cells) {
    Shape after(b.rank(x));
    if (b.ok()) after[along] = cells;
    return Pad(b, x, Shape(after.size()), after);
  };
  if (!b.ok()) return kNoTensor;
  Shape shape = b.Fixed(b.shape(weights));
  shape[axis] = window.kernel * window.dilation;
  weights = b.Reshape(padded_after(Unsqueeze(b, weights, {axis + 1}), axis + 1, window.dilation - 1), shape);
  const int64_t taps = CeilDiv(window.extent(), window.stride);
  weights = padded_after(weights, axis, taps * window.stride - shape[axis]);
  shape[axis] = taps;
  shape.insert(shape.begin() + axis + 1, window.stride);
  return MoveAxis(b, Reverse(b, b.Reshape(weights, shape), axis), axis, axis + 1);
}

// A plain convolution makes all stride x stride phases of the output as channels, so nothing is multiplied by a gap.
TensorId TransposedConv(GraphBuilder& b, const Window& window, int64_t groups, const SizeList& size, TensorId x,
                        TensorId weights, std::optional<TensorId> bias) {
  if (!HasRank(b, x, 4) || !HasRank(b, weights, 4)) return kNoTensor;
  const Shape filter = b.Fixed(b.shape(weights));
  if (!b.Require(Holds(groups >= 1) && Within(size[0], 1, kMaxTensorBytes) && Within(size[1], 1, kMaxTensorBytes),
                 "its groups or its output size are out of range")) {
    return kNoTensor;
  }
  const int64_t outputs = filter[0] / groups;
  op::Conv conv = {.groups = groups};
  SizeList crop(2);
  for (int axis = 0; axis < 2; ++axis) {
    const SizedWindowAxis& w = window[axis];
    const int64_t taps = CeilDiv(w.extent(), w.stride);
    const int64_t first = std::min(std::max<int64_t>(w.pad_before.least(), 0) / w.stride, taps - 1);
    const Size end = CeilDivide(w.pad_before + size[axis], w.stride);
    conv.window[axis] = {
        .kernel = taps, .pad_before = taps - 1 - first, .pad_after = Greater(end - b.shape(x)[axis + 1], 0)};
    crop[axis] = w.pad_before - first * w.stride;
  }
  weights = b.Reshape(weights, {groups, outputs, filter[1], filter[2], filter[3]});
  weights =
      b.Transpose(SplitIntoPhases(b, SplitIntoPhases(b, weights, 3, window[1]), 2, window[0]), {0, 2, 4, 1, 3, 5, 6});
  weights = ReshapeInferring(b, weights, {-1, conv.window[0].kernel, conv.window[1].kernel, filter[3]});
  if (bias) bias = BroadcastTo(b, b.Reshape(*bias, {groups, 1, outputs}), {window[0].stride * window[1].stride, 1});

  TensorId y = Conv(b, conv, x, weights, bias);
  if (!b.ok()) return kNoTensor;
  const SizeList phases = b.shape(y);
  y = b.Reshape(y, {phases[0], phases[1], phases[2], groups, window[0].stride, window[1].stride, outputs});
  y = b.Reshape(b.Transpose(y, {0, 1, 4, 2, 5, 3, 6}),
                {phases[0], phases[1] * window[0].stride, phases[2] * window[1].stride, filter[0]});
  return SliceAxis(b, SliceAxis(b, y, 1, crop[0], crop[0] + size[0]), 2, crop[1], crop[1] + size[1]);
}

TensorId Pool(GraphBuilder& b, op::Pool::Kind kind, const Window& window, TensorId x, const Window& counted) {
  op::Pool pool = {.kind = kind, .window = window};
  for (int axis = 0; axis < 2 && kind == op::Pool::kAverage; ++axis)
    pool.counted[axis] = {counted[axis].pad_before, counted[axis].pad_after};
  return b.Add(pool, {x});
}

TensorId TapsOfMaxima(GraphBuilder& b, const Window& window, TensorId x, TensorId maxima) {
  constexpr int64_t kMostTaps = 1024;  // Each takes a node.
  const auto& [rows, columns] = window;
  if (rows.kernel * columns.kernel > kMostTaps)
    b.Fail(Unsupported("it gives indices only for windows of up to ", kMostTaps, " cells"));
  if (!b.ok()) return kNoTensor;
  // The padding is NaN, which equals no maximum.
  const SizeList before = {0, rows.pad_before, columns.pad_before, 0};
  const SizeList after = {0, rows.pad_after, columns.pad_after, 0};
  const TensorId values = Pad(b, b.Convert(x, DType::kFloat32), before, after, Border::kConstant,
                              b.Scalar(DType::kFloat32, std::numeric_limits<double>::quiet_NaN()));
  maxima = b.Convert(maxima, DType::kFloat32);
  TensorId first = BroadcastTo(b, b.Scalar(DType::kInt32, 0), b.shape(maxima));
  for (int64_t tap = rows.kernel * columns.kernel - 1; tap >= 0; --tap) {
    const op::Slice cells = {{0, tap / columns.kernel * rows.dilation, tap % columns.kernel * columns.dilation, 0},
                             {1, rows.stride, columns.stride, 1},
                             b.shape(maxima)};
    first = b.MapAll({b.Add(cells, {values}), maxima, first}, [&](const std::vector<Expr>& in) {
      return Select(Equal(in[0], in[1]), in[2].Constant(static_cast<double>(tap)), in[2]);
    });
  }
  return first;
}

TensorId Reduce(GraphBuilder& b, op::Reduce::Kind kind, TensorId x, const Shape& axes, bool keep_axes) {
  const Shape reduced = ResolveAxes(b, axes, b.rank(x));
  if (reduced.empty()) return x;
  const DType dtype = b.dtype(x);
  SizeList shape = b.shape(x);
  Size count = 1;
  for (const int64_t axis : reduced) count *= std::exchange(shape[axis], 1);
  const bool integer_mean = kind == op::Reduce::kMean && !IsFloat(dtype);
  if (integer_mean) kind = op::Reduce::kSum;
  if (integer_mean && !IsReal(dtype)) x = b.Convert(x, DType::kInt64);  // The sum may not fit where the mean does.

  // Gathers the reduced axes behind the first of them.
  const int64_t end = reduced[0] + std::ssize(reduced);
  for (int64_t i = 1; i < std::ssize(reduced); ++i) x = MoveAxis(b, x, reduced[i], reduced[0] + i);
  TensorId y = b.Reshape(b.Add(op::Reduce{kind, reduced[0], end}, {x}), shape);
  if (integer_mean) y = b.Binary(Opcode::kDiv, y, b.SizeAs(b.dtype(y), count));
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
  // Subtracting twice costs less than keeping the differences.
  const TensorId squares = b.Map(x, mean, [](Expr value, Expr centre) {
    const Expr difference = value - centre;
    return difference * difference;
  });
  const TensorId inverse =
      b.Map(Reduce(b, op::Reduce::kMean, squares, axes), [&](Expr v) { return 1 / Sqrt(v + epsilon); });
  return {b.Binary(Opcode::kMul, b.Binary(Opcode::kSub, x, mean), inverse), mean, inverse};
}

TensorId NormalizeByRms(GraphBuilder& b, TensorId x, const Shape& axes, float epsilon) {
  const TensorId mean_square = Reduce(b, op::Reduce::kMean, b.Map(x, [](Expr v) { return v * v; }), axes);
  return b.Binary(Opcode::kMul, x, b.Map(mean_square, [&](Expr v) { return 1 / Sqrt(v + epsilon); }));
}

}  // namespace hone
