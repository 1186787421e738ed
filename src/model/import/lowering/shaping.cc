#include "src/model/import/lowering/shaping.h"

#include <algorithm>
#include <cmath>

#include "src/base/arithmetic.h"

namespace hone {
namespace {

constexpr int64_t kMaxListed = 1 << 24;

// Bounds a count from a file before it is multiplied by a size.
bool IsCount(GraphBuilder& b, int64_t count, int64_t least, const char* what) {
  if (count >= least && count <= kMaxTensorBytes) return true;
  b.Fail(Invalid(what, " of ", count, " is out of range"));
  return false;
}

int64_t BorderSource(int64_t index, int64_t size, Border border) {
  const auto wrapped = [&](int64_t period) { return (index % period + period) % period; };
  if (border == Border::kEdge || size == 1) return std::clamp<int64_t>(index, 0, size - 1);
  if (border == Border::kWrap) return wrapped(size);
  if (border == Border::kReflect) return std::min(wrapped(2 * size - 2), 2 * size - 2 - wrapped(2 * size - 2));
  return std::min(wrapped(2 * size), 2 * size - 1 - wrapped(2 * size));
}

// Splits `margins` into the cells before and after each axis of `x`.
std::optional<std::array<Shape, 2>> BlockMargins(GraphBuilder& b, TensorId x, const Shape& blocks,
                                                 const Shape& margins) {
  if (std::ssize(blocks) >= b.rank(x) || margins.size() != 2 * blocks.size() ||
      !CheckLimits({DType::kInt8, blocks}).ok() || Product(blocks) == 0 ||
      std::ranges::any_of(margins, [](int64_t cells) { return cells < 0; })) {
    b.Fail(Invalid("blocks of ", ToString(blocks), " and their margins do not fit shape ", ToString(b.shape(x))));
    return std::nullopt;
  }
  std::array<Shape, 2> sides = {Shape(b.rank(x)), Shape(b.rank(x))};
  for (size_t i = 0; i < margins.size(); ++i) sides[i % 2][1 + i / 2] = margins[i];
  return sides;
}

// Takes [N, H, block, W, block, rest] to [block, block, N, H, W, rest].
Shape BlocksToFront(int64_t blocked_axes) {
  Shape order;
  for (int64_t i = 0; i < blocked_axes; ++i) order.push_back(2 + 2 * i);
  order.push_back(0);
  for (int64_t i = 0; i <= blocked_axes; ++i) order.push_back(1 + 2 * i);
  return order;
}

}  // namespace

std::optional<int64_t> ResolveAxis(GraphBuilder& b, int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  b.Fail(Invalid("there is no axis ", axis, " among ", rank));
  return std::nullopt;
}

Shape ResolveAxes(GraphBuilder& b, const Shape& axes, int64_t rank) {
  Shape resolved;
  for (const int64_t axis : axes) {
    if (const std::optional<int64_t> index = ResolveAxis(b, axis, rank)) resolved.push_back(*index);
  }
  std::ranges::sort(resolved);
  resolved.erase(std::unique(resolved.begin(), resolved.end()), resolved.end());
  return resolved;
}

bool HasRank(GraphBuilder& b, TensorId x, int64_t rank) {
  if (b.rank(x) != rank)
    b.Fail(Invalid("an input has shape ", ToString(b.shape(x)), " where ", rank, " axes are needed"));
  return b.ok();
}

TensorId ReshapeInferring(GraphBuilder& b, TensorId x, Shape shape) {
  if (const auto unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    if (const absl::Status limits = CheckLimits({DType::kInt8, shape}); !limits.ok()) return b.Fail(limits);
    *unknown = b.type(x).elements() / std::max<int64_t>(Product(shape), 1);
  }
  return b.Reshape(x, std::move(shape));
}

TensorId Squeeze(GraphBuilder& b, TensorId x, const Shape& axes) {
  const Shape from = b.shape(x);
  const Shape dropped = ResolveAxes(b, axes, b.rank(x));
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (axes.empty() ? from[axis] != 1 : !std::ranges::binary_search(dropped, axis)) shape.push_back(from[axis]);
  }
  return b.Reshape(x, shape);
}

TensorId Unsqueeze(GraphBuilder& b, TensorId x, const Shape& axes) {
  Shape shape = b.shape(x);
  for (const int64_t axis : ResolveAxes(b, axes, std::ssize(shape) + std::ssize(axes))) {
    shape.insert(shape.begin() + std::min(axis, std::ssize(shape)), 1);
  }
  return b.Reshape(x, shape);
}

TensorId MoveAxis(GraphBuilder& b, TensorId x, int64_t from, int64_t to) {
  const std::optional<int64_t> source = ResolveAxis(b, from, b.rank(x));
  const std::optional<int64_t> target = ResolveAxis(b, to, b.rank(x));
  if (!source || !target) return kNoTensor;
  Shape order = Iota(b.rank(x));
  order.erase(order.begin() + *source);
  order.insert(order.begin() + *target, *source);
  return b.Transpose(x, order);
}

TensorId SwapLastAxes(GraphBuilder& b, TensorId x) { return MoveAxis(b, x, -1, -2); }

TensorId BroadcastTo(GraphBuilder& b, TensorId x, const Shape& shape) {
  const absl::StatusOr<Shape> result = Broadcast(b.shape(x), shape);
  if (!result.ok()) return b.Fail(result.status());
  Shape from = b.shape(x);
  from.insert(from.begin(), result->size() - from.size(), 1);
  Shape steps;
  for (size_t axis = 0; axis < from.size(); ++axis) steps.push_back(from[axis] == (*result)[axis]);
  return b.Add(op::Slice{Shape(from.size()), steps, *result}, {b.Reshape(x, from)});
}

TensorId Tile(GraphBuilder& b, TensorId x, const Shape& repeats) {
  if (!HasRank(b, x, std::ssize(repeats))) return kNoTensor;
  for (int64_t axis = std::ssize(repeats) - 1; axis >= 0 && b.ok(); --axis) {
    if (!IsCount(b, repeats[axis], 0, "a repeat count")) return kNoTensor;
    Shape shape = b.shape(x);
    const Shape repeated = {Product(shape, 0, axis), repeats[axis], Product(shape, axis)};
    shape[axis] *= repeats[axis];
    x = b.Reshape(BroadcastTo(b, b.Reshape(x, {repeated[0], 1, repeated[2]}), repeated), shape);
  }
  return x;
}

TensorId SliceAxis(GraphBuilder& b, TensorId x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  const std::optional<int64_t> index = ResolveAxis(b, axis, b.rank(x));
  if (!index) return kNoTensor;
  if (step == 0) return b.Fail(Invalid("a slice has a step of 0"));
  op::Slice slice = {Shape(b.rank(x)), Shape(b.rank(x), 1), b.shape(x)};
  const int64_t size = slice.shape[*index];
  step = std::clamp(step, -size - 1, size + 1);
  const int64_t shift = step < 0 ? 1 : 0;
  const auto position = [&](int64_t at) { return std::clamp(at < 0 ? at + size : at, -shift, size - shift); };
  const int64_t distance = step < 0 ? position(begin) - position(end) : position(end) - position(begin);
  slice.shape[*index] = CeilDiv(std::max<int64_t>(distance, 0), std::abs(step));
  slice.starts[*index] = position(begin);
  slice.steps[*index] = slice.shape[*index] == 1 ? 1 : step;
  return b.Add(slice, {x});
}

TensorIds Split(GraphBuilder& b, TensorId x, int64_t axis, Shape sizes) {
  const std::optional<int64_t> index = ResolveAxis(b, axis, b.rank(x));
  if (!index) return {};
  int64_t rest = b.shape(x)[*index];
  for (const int64_t size : sizes) rest -= size != -1 && IsCount(b, size, 0, "a part's size") ? size : 0;
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end() && rest >= 0) *open = std::exchange(rest, 0);
  if (rest != 0) b.Fail(Invalid("its parts do not add up to the ", b.shape(x)[*index], " cells of axis ", axis));
  TensorIds parts;
  for (int64_t begin = 0; b.ok() && parts.size() < sizes.size(); begin += sizes[parts.size() - 1]) {
    parts.push_back(SliceAxis(b, x, axis, begin, begin + sizes[parts.size()]));
  }
  return parts;
}

TensorId Concat(GraphBuilder& b, const TensorIds& parts, int64_t axis) {
  if (parts.empty()) return b.Fail(Invalid("it has no inputs"));
  TensorIds filled;
  std::ranges::copy_if(parts, std::back_inserter(filled), [&](TensorId part) { return b.type(part).elements() > 0; });
  if (filled.empty()) filled = parts;
  return b.Add(op::Concat{ResolveAxis(b, axis, b.rank(filled[0])).value_or(0)}, filled);
}

TensorId Gather(GraphBuilder& b, TensorId x, TensorId indices, int64_t axis) {
  return b.Add(op::Gather{ResolveAxis(b, axis, b.rank(x)).value_or(0)}, {x, indices});
}

TensorId Pad(GraphBuilder& b, TensorId x, const Shape& before, const Shape& after, Border border,
             std::optional<TensorId> filling) {
  if (!HasRank(b, x, std::ssize(before))) return kNoTensor;
  op::Pad pad = {before, after};
  for (int64_t axis = 0; axis < std::ssize(before) && b.ok(); ++axis) {
    if (!IsCount(b, before[axis], -kMaxTensorBytes, "padding") || !IsCount(b, after[axis], -kMaxTensorBytes, "padding"))
      break;
    pad.before[axis] = std::max<int64_t>(before[axis], 0);
    pad.after[axis] = std::max<int64_t>(after[axis], 0);
    const int64_t size = b.shape(x)[axis];
    const int64_t start = pad.before[axis] - before[axis];
    const int64_t end = size + after[axis] - pad.after[axis];
    x = SliceAxis(b, x, axis, start, std::max<int64_t>(end, 0));
    if (start <= end) continue;
    // Cutting more than the input has goes on into the padding of the other side.
    pad.before[axis] = 0;
    pad.after[axis] = size + before[axis] + after[axis];
    if (pad.after[axis] < 0 || border != Border::kConstant)
      return b.Fail(Invalid("its negative padding removes more than the ", size, " cells of axis ", axis));
  }
  const TensorId padded = b.Add(pad, {x, filling ? b.Reshape(*filling, {}) : b.Scalar(b.dtype(x), 0)});
  if (border == Border::kConstant || !b.ok() || b.type(x).elements() == 0) return padded;
  for (int64_t axis = 0; axis < std::ssize(before) && b.ok(); ++axis) {
    if (pad.before[axis] + pad.after[axis] == 0) continue;
    if (!IsListable(b, b.shape(padded)[axis])) break;
    Shape sources = Iota(b.shape(padded)[axis]);
    const int64_t size = b.shape(x)[axis];
    for (int64_t& source : sources) source = BorderSource(source - pad.before[axis], size, border);
    x = Gather(b, x, b.Ints(sources), axis);
  }
  return x;
}

TensorId DepthToSpace(GraphBuilder& b, TensorId x, int64_t block, bool channels_first) {
  if (!HasRank(b, x, 4) || !IsCount(b, block, 1, "a block size")) return kNoTensor;
  const Shape in = b.shape(x);
  const int64_t channels = in[3] / block / block;
  const TensorId cells =
      channels_first ? b.Transpose(b.Reshape(x, {in[0], in[1], in[2], channels, block, block}), {0, 1, 4, 2, 5, 3})
                     : b.Transpose(b.Reshape(x, {in[0], in[1], in[2], block, block, channels}), {0, 1, 3, 2, 4, 5});
  return b.Reshape(cells, {in[0], in[1] * block, in[2] * block, channels});
}

TensorId SpaceToDepth(GraphBuilder& b, TensorId x, int64_t block, bool channels_first) {
  if (!HasRank(b, x, 4) || !IsCount(b, block, 1, "a block size")) return kNoTensor;
  const Shape in = b.shape(x);
  const TensorId cells = b.Reshape(x, {in[0], in[1] / block, block, in[2] / block, block, in[3]});
  const Shape order = channels_first ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 1, 3, 2, 4, 5};
  return ReshapeInferring(b, b.Transpose(cells, order), {in[0], in[1] / block, in[2] / block, -1});
}

TensorId SpaceToBatch(GraphBuilder& b, TensorId x, const Shape& blocks, const Shape& margins) {
  const auto sides = BlockMargins(b, x, blocks, margins);
  if (!sides) return kNoTensor;
  x = Pad(b, x, (*sides)[0], (*sides)[1]);
  if (!b.ok()) return kNoTensor;
  Shape shape = b.shape(x);
  Shape split = {shape[0]};
  for (size_t i = 0; i < blocks.size(); ++i) split.insert(split.end(), {shape[1 + i] /= blocks[i], blocks[i]});
  split.push_back(Product(shape, 1 + std::ssize(blocks)));
  shape[0] *= Product(blocks);
  return b.Reshape(b.Transpose(b.Reshape(x, split), BlocksToFront(std::ssize(blocks))), shape);
}

TensorId BatchToSpace(GraphBuilder& b, TensorId x, const Shape& blocks, const Shape& margins) {
  auto sides = BlockMargins(b, x, blocks, margins);
  if (!sides) return kNoTensor;
  Shape shape = b.shape(x);
  shape[0] /= Product(blocks);
  Shape split = blocks;
  split.insert(split.end(), shape.begin(), shape.begin() + 1 + std::ssize(blocks));
  split.push_back(Product(shape, 1 + std::ssize(blocks)));
  for (size_t i = 0; i < blocks.size(); ++i) shape[1 + i] *= blocks[i];
  for (Shape& side : *sides) std::ranges::transform(side, side.begin(), std::negate());
  x = b.Reshape(b.Transpose(b.Reshape(x, split), InversePermutation(BlocksToFront(std::ssize(blocks)))), shape);
  return Pad(b, x, (*sides)[0], (*sides)[1]);
}

TensorId Positions(GraphBuilder& b, int64_t count, int64_t later_axes) {
  if (!IsListable(b, count)) return kNoTensor;
  Shape shape(later_axes + 1, 1);
  shape[0] = count;
  if (!b.graph().is_sample || count == 0) return b.Reshape(b.Ints(Iota(count)), shape);
  // The count may be that of an open axis.
  const TensorId ones = BroadcastTo(b, b.Scalar(DType::kInt64, 1), {count});
  return b.Reshape(b.Map(b.Add(op::CumulativeSum{}, {ones}), [](Expr sum) { return sum - 1; }), shape);
}

TensorId Range(const Operands& n) {
  GraphBuilder& b = n.b;
  const Array start = n.Known(0);
  const Array limit = n.Known(1);
  const Array step = n.Known(2);
  if (start.size() != 1 || limit.size() != 1 || step.size() != 1) return b.Fail(Invalid("its inputs must be scalars"));
  const double count = std::max(std::ceil((limit.DoubleAt(0) - start.DoubleAt(0)) / step.DoubleAt(0)), 0.0);
  if (!(count <= kMaxListed)) return b.Fail(Invalid("a range of ", count, " values is too large"));
  const TensorId counter = b.Convert(Positions(b, static_cast<int64_t>(count)), start.dtype());
  const TensorId first = b.Reshape(b.IsKnown(n.in(0)) ? b.Constant(start) : n.in(0), {});
  return b.Binary(Opcode::kAdd, b.Binary(Opcode::kMul, counter, b.Constant(step.Reshaped({}))), first);
}

bool IsListable(GraphBuilder& b, int64_t cells) {
  if (cells > kMaxListed) b.Fail(Invalid("an axis of ", cells, " is too long for it; the limit is ", kMaxListed));
  return b.ok();
}

}  // namespace hone
