#include "src/model/import/lowering/shaping.h"

#include <algorithm>
#include <cmath>

#include "src/base/arithmetic.h"
#include "src/model/graph/functions.h"

namespace hone {
namespace {

constexpr int64_t kMaxListed = 1 << 24;

// Bounds a count from a file before it is multiplied by a size.
bool IsCount(GraphBuilder& b, const Size& count, int64_t least, const char* what) {
  return b.Require(Within(count, least, kMaxTensorBytes), what, " of ", count, " is out of range");
}

Expr BorderSource(Expr index, Expr size, Border border) {
  if (border == Border::kEdge) return Max(Min(index, size - 1), 0);
  if (border == Border::kWrap) return FloorMod(index, size);
  const Expr period = border == Border::kReflect ? Max(2 * size - 2, 1) : 2 * size;
  const Expr wrapped = FloorMod(index, period);
  return Min(wrapped, (border == Border::kReflect ? period : period - 1) - wrapped);
}

// As copies of whole stretches, if the border mirrors the input and is known to be shorter than that.
std::optional<TensorId> Mirror(GraphBuilder& b, TensorId x, int64_t axis, const Size& before, const Size& after,
                               Border border) {
  if (border != Border::kReflect && border != Border::kSymmetric) return std::nullopt;
  const Size size = b.shape(x)[axis];
  const int64_t skipped = border == Border::kReflect ? 1 : 0;
  if (!before.known() || !after.known() || !IsAtMost(Greater(before, after) + skipped, size)) return std::nullopt;
  const auto backwards = [&](const Size& start, const Size& count) {
    op::Slice slice = {SizeList(b.rank(x)), Shape(b.rank(x), 1), b.shape(x)};
    slice.starts[axis] = start;
    slice.steps[axis] = -1;
    slice.shape[axis] = count;
    return b.Add(slice, {x});
  };
  TensorIds parts = {x};
  if (before != 0) parts.insert(parts.begin(), backwards(before + skipped - 1, before));
  if (after != 0) parts.push_back(backwards(size - 1 - skipped, after));
  return b.Add(op::Concat{axis}, parts);
}

// Splits `margins` into the cells before and after each axis of `x`.
std::optional<std::array<SizeList, 2>> BlockMargins(GraphBuilder& b, TensorId x, const Shape& blocks,
                                                    const SizeList& margins) {
  Claim fit = Holds(std::ssize(blocks) < b.rank(x) && margins.size() == 2 * blocks.size() &&
                    CheckLimits({DType::kInt8, blocks}).ok() && Product(blocks) != 0);
  for (const Size& cells : margins) fit = std::move(fit) && AtMost(0, cells);
  if (!b.Require(fit, "blocks of ", blocks, " and their margins do not fit shape ", b.shape(x))) return std::nullopt;
  std::array<SizeList, 2> sides = {SizeList(b.rank(x)), SizeList(b.rank(x))};
  for (size_t i = 0; i < margins.size(); ++i) sides[i % 2][1 + i / 2] = margins[i];
  return sides;
}

// Where an index of a slice lies, from `-shift` to `size - shift`. A negative one counts from the end.
Size SlicePosition(const Size& index, const Size& size, int64_t shift) {
  if (index.least() >= kMaxTensorBytes) return size - shift;
  if (index.most() < -kMaxTensorBytes) return -shift;
  if (index == 0 && shift == 0) return 0;
  if (IsAtMost(0, index)) return Lesser(index, size - shift);
  return KeptBetween(index + size * OneIfBelow(index, 0), -shift, size - shift);
}

// Sizes that come from data may turn out to be 0 or -1. Each becomes a symbol for the size that it then stands for.
SizeList WithoutSpecialSizes(GraphBuilder& b, TensorId x, SizeList shape, bool zero_copies) {
  const SizeList from = b.shape(x);
  const auto may_be_special = [](const Size& size) { return size.depends_on_data() && !IsAtMost(0, size); };
  SizeList given = shape;
  for (size_t axis = 0; axis < std::min(shape.size(), from.size()) && zero_copies; ++axis) {
    if (shape[axis] == 0) shape[axis] = given[axis] = from[axis];
    if (may_be_special(shape[axis]))
      given[axis] += from[axis] * (OneIfBelow(shape[axis], 1) - OneIfBelow(shape[axis], 0));
  }
  const bool has_inferred = std::ranges::count(shape, Size(-1)) > 0;
  for (size_t axis = 0; axis < shape.size() && b.ok(); ++axis) {
    if (!may_be_special(shape[axis])) continue;
    Size others = 1;
    for (size_t other = 0; other < shape.size(); ++other) others *= other == axis ? 1 : Greater(given[other], 1);
    const Size size = Greater(given[axis], 0) + OneIfBelow(given[axis], 0) * FloorDivide(Product(from), others);
    const int64_t most = std::clamp<int64_t>(Product(from).most(), 1, kMaxTensorBytes);
    b.Require(Within(shape[axis], has_inferred ? 0 : -1, most), "shape ", from,
              " cannot be reshaped to one with a size of ", shape[axis]);
    shape[axis] = b.DefineSize(b.SizeAs(DType::kInt64, size), {0, most});
  }
  return shape;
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

TensorId ReshapeInferring(GraphBuilder& b, TensorId x, SizeList shape, bool zero_copies) {
  if (std::ssize(shape) > kMaxRank) return b.Fail(CheckLimits({DType::kInt8, shape}));
  shape = WithoutSpecialSizes(b, x, std::move(shape), zero_copies);
  if (const auto unknown = std::ranges::find(shape, Size(-1)); unknown != shape.end()) {
    *unknown = 1;
    if (const absl::Status limits = CheckLimits({DType::kInt8, shape}); !limits.ok()) return b.Fail(limits);
    const Size elements = b.type(x).elements();
    *unknown = ExactQuotient(elements, Product(shape)).value_or(FloorDivide(elements, Product(shape)));
  }
  return b.Reshape(x, std::move(shape));
}

TensorId Squeeze(GraphBuilder& b, TensorId x, const Shape& axes) {
  const SizeList from = b.shape(x);
  const Shape dropped = ResolveAxes(b, axes, b.rank(x));
  SizeList shape;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    const Size& size = from[axis];
    if (axes.empty() && !size.known() && size.range().Holds(1) && !size.depends_on_data())
      return b.Fail(SizesError("it drops every axis of size 1, and ", ToString(size), " may be that. ", kFixTheSizes));
    if (axes.empty() && !size.known())
      b.Require(AtMost(1, (size - 1) * (size - 1)),
                "it drops every axis of size 1, and its result was built with one more; export it with `axes`");
    if (axes.empty() ? size != 1 : !std::ranges::binary_search(dropped, axis)) shape.push_back(size);
  }
  return b.Reshape(x, shape);
}

TensorId Unsqueeze(GraphBuilder& b, TensorId x, const Shape& axes) {
  SizeList shape = b.shape(x);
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

TensorId BroadcastTo(GraphBuilder& b, TensorId x, const SizeList& shape) {
  SizeList from = b.shape(x);
  SizeList to = shape;
  const SizeList given = from;
  from.insert(from.begin(), std::max(from.size(), to.size()) - from.size(), 1);
  to.insert(to.begin(), from.size() - to.size(), 1);
  Shape steps;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    steps.push_back(from[axis] != 1 || to[axis] == 1);
    if (from[axis] == 1 || to[axis] == 1) {
      to[axis] *= from[axis];
      continue;
    }
    // Exporters compute a 1 for an axis that stays as it is.
    const Claim fits =
        to[axis].depends_on_data() ? Same((to[axis] - 1) * (to[axis] - from[axis]), 0) : Same(to[axis], from[axis]);
    b.Require(fits, "shapes ", given, " and ", shape, " do not broadcast");
    to[axis] = from[axis];
  }
  return b.Add(op::Slice{Shape(from.size()), steps, to}, {b.Reshape(x, from)});
}

TensorId Tile(GraphBuilder& b, TensorId x, const SizeList& repeats) {
  if (!HasRank(b, x, std::ssize(repeats))) return kNoTensor;
  for (int64_t axis = std::ssize(repeats) - 1; axis >= 0 && b.ok(); --axis) {
    if (!IsCount(b, repeats[axis], 0, "a repeat count")) return kNoTensor;
    SizeList shape = b.shape(x);
    const SizeList repeated = {Product(shape, 0, axis), repeats[axis], Product(shape, axis)};
    shape[axis] *= repeats[axis];
    x = b.Reshape(BroadcastTo(b, b.Reshape(x, {repeated[0], 1, repeated[2]}), repeated), shape);
  }
  return x;
}

TensorId SliceAxis(GraphBuilder& b, TensorId x, int64_t axis, const Size& begin, const Size& end, int64_t step) {
  const std::optional<int64_t> index = ResolveAxis(b, axis, b.rank(x));
  if (!index) return kNoTensor;
  if (step == 0) return b.Fail(Invalid("a slice has a step of 0"));
  op::Slice slice = {Shape(b.rank(x)), Shape(b.rank(x), 1), b.shape(x)};
  const Size size = slice.shape[*index];
  const int64_t longest = std::min(size.most(), kMaxTensorBytes - 1);
  step = std::clamp(step, -longest - 1, longest + 1);
  const Size first = SlicePosition(begin, size, step < 0 ? 1 : 0);
  const Size limit = SlicePosition(end, size, step < 0 ? 1 : 0);
  slice.shape[*index] = CeilDivide(Greater(step < 0 ? first - limit : limit - first, 0), std::abs(step));
  slice.starts[*index] = first;
  slice.steps[*index] = slice.shape[*index] == 1 ? 1 : step;
  return b.Add(slice, {x});
}

TensorIds Split(GraphBuilder& b, TensorId x, int64_t axis, SizeList sizes) {
  const std::optional<int64_t> index = ResolveAxis(b, axis, b.rank(x));
  if (!index) return {};
  const Size total = b.shape(x)[*index];
  Size rest = total;
  for (const Size& size : sizes) rest = rest - (size != -1 && IsCount(b, size, 0, "a part's size") ? size : 0);
  const auto inferred = std::ranges::find(sizes, Size(-1));
  b.Require(inferred == sizes.end() ? Same(rest, 0) : AtMost(0, rest), "its parts do not add up to the ", total,
            " cells of axis ", axis);
  if (inferred != sizes.end()) *inferred = rest;
  TensorIds parts;
  op::Slice slice = {Shape(b.rank(x)), Shape(b.rank(x), 1), b.shape(x)};
  for (size_t part = 0; part < sizes.size() && b.ok(); ++part) {
    slice.shape[*index] = sizes[part];
    parts.push_back(b.Add(slice, {x}));
    slice.starts[*index] += sizes[part];
  }
  return parts;
}

TensorId Concat(GraphBuilder& b, const TensorIds& parts, int64_t axis) {
  if (parts.empty()) return b.Fail(Invalid("it has no inputs"));
  TensorIds filled;
  std::ranges::copy_if(parts, std::back_inserter(filled), [&](TensorId part) { return !b.type(part).is_empty(); });
  if (filled.empty()) filled = parts;
  return b.Add(op::Concat{ResolveAxis(b, axis, b.rank(filled[0])).value_or(0)}, filled);
}

TensorId Gather(GraphBuilder& b, TensorId x, TensorId indices, int64_t axis) {
  return b.Add(op::Gather{ResolveAxis(b, axis, b.rank(x)).value_or(0)}, {x, indices});
}

TensorId Pad(GraphBuilder& b, TensorId x, const SizeList& before, const SizeList& after, Border border,
             std::optional<TensorId> filling) {
  if (!HasRank(b, x, std::ssize(before))) return kNoTensor;
  op::Pad pad = {before, after};
  for (int64_t axis = 0; axis < std::ssize(before) && b.ok(); ++axis) {
    if (!IsCount(b, before[axis], -kMaxTensorBytes, "padding") || !IsCount(b, after[axis], -kMaxTensorBytes, "padding"))
      break;
    pad.before[axis] = Greater(before[axis], 0);
    pad.after[axis] = Greater(after[axis], 0);
    const Size size = b.shape(x)[axis];
    const Size start = pad.before[axis] - before[axis];
    const Size end = size + after[axis] - pad.after[axis];
    if (start == 0 && end == size) continue;
    x = SliceAxis(b, x, axis, start, Greater(end, 0));
    // Cutting more than the input has goes on into the padding of the other side.
    const bool cuts_into_padding = IsAtMost(end + 1, start) && border == Border::kConstant;
    if (cuts_into_padding) {
      pad.before[axis] = 0;
      pad.after[axis] = size + before[axis] + after[axis];
    }
    b.Require(cuts_into_padding ? AtMost(0, pad.after[axis]) : AtMost(start, end),
              "its negative padding removes more than the ", size, " cells of axis ", axis);
  }
  const TensorId padded = b.Add(pad, {x, filling ? b.Reshape(*filling, {}) : b.Scalar(b.dtype(x), 0)});
  if (border == Border::kConstant || !b.ok() || b.type(x).is_empty()) return padded;
  // The last axis comes first, where its single cells are fewest.
  for (int64_t axis = std::ssize(before) - 1; axis >= 0 && b.ok(); --axis) {
    if (pad.before[axis] + pad.after[axis] == 0) continue;
    if (const std::optional<TensorId> mirrored = Mirror(b, x, axis, pad.before[axis], pad.after[axis], border)) {
      x = *mirrored;
      continue;
    }
    const TensorIds numbers = {Positions(b, b.shape(padded)[axis]), b.SizeAs(DType::kInt64, pad.before[axis]),
                               b.SizeAs(DType::kInt64, b.shape(x)[axis])};
    const auto source = [&](const std::vector<Expr>& in) { return BorderSource(in[0] - in[1], in[2], border); };
    x = Gather(b, x, b.MapAll(numbers, source), axis);
  }
  return x;
}

TensorId DepthToSpace(GraphBuilder& b, TensorId x, int64_t block, bool channels_first) {
  if (!HasRank(b, x, 4) || !IsCount(b, block, 1, "a block size")) return kNoTensor;
  const SizeList in = b.shape(x);
  const Size channels = FloorDivide(in[3], block * block);
  const TensorId cells =
      channels_first ? b.Transpose(b.Reshape(x, {in[0], in[1], in[2], channels, block, block}), {0, 1, 4, 2, 5, 3})
                     : b.Transpose(b.Reshape(x, {in[0], in[1], in[2], block, block, channels}), {0, 1, 3, 2, 4, 5});
  return b.Reshape(cells, {in[0], in[1] * block, in[2] * block, channels});
}

TensorId SpaceToDepth(GraphBuilder& b, TensorId x, int64_t block, bool channels_first) {
  if (!HasRank(b, x, 4) || !IsCount(b, block, 1, "a block size")) return kNoTensor;
  const SizeList in = b.shape(x);
  const Size rows = FloorDivide(in[1], block);
  const Size columns = FloorDivide(in[2], block);
  b.Require(Same(in[1], rows * block) && Same(in[2], columns * block), "shape ", in, " is not in whole blocks of ",
            block);
  const TensorId cells = b.Reshape(x, {in[0], rows, block, columns, block, in[3]});
  const Shape order = channels_first ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 1, 3, 2, 4, 5};
  return b.Reshape(b.Transpose(cells, order), {in[0], rows, columns, in[3] * block * block});
}

TensorId SpaceToBatch(GraphBuilder& b, TensorId x, const Shape& blocks, const SizeList& margins) {
  const auto sides = BlockMargins(b, x, blocks, margins);
  if (!sides) return kNoTensor;
  x = Pad(b, x, (*sides)[0], (*sides)[1]);
  if (!b.ok()) return kNoTensor;
  SizeList shape = b.shape(x);
  SizeList split = {shape[0]};
  for (size_t i = 0; i < blocks.size(); ++i) {
    const Size cells = std::exchange(shape[1 + i], FloorDivide(shape[1 + i], blocks[i]));
    b.Require(Same(cells, shape[1 + i] * blocks[i]), "shape ", b.shape(x), " is not in whole blocks of ", blocks);
    split.insert(split.end(), {shape[1 + i], blocks[i]});
  }
  split.push_back(Product(shape, 1 + std::ssize(blocks)));
  shape[0] *= Product(blocks);
  return b.Reshape(b.Transpose(b.Reshape(x, split), BlocksToFront(std::ssize(blocks))), shape);
}

TensorId BatchToSpace(GraphBuilder& b, TensorId x, const Shape& blocks, const SizeList& margins) {
  auto sides = BlockMargins(b, x, blocks, margins);
  if (!sides) return kNoTensor;
  SizeList shape = b.shape(x);
  shape[0] = FloorDivide(shape[0], Product(blocks));
  SizeList split = blocks;
  split.insert(split.end(), shape.begin(), shape.begin() + 1 + std::ssize(blocks));
  split.push_back(Product(shape, 1 + std::ssize(blocks)));
  for (size_t i = 0; i < blocks.size(); ++i) shape[1 + i] *= blocks[i];
  for (SizeList& side : *sides) std::ranges::transform(side, side.begin(), std::negate());
  x = b.Reshape(b.Transpose(b.Reshape(x, split), InversePermutation(BlocksToFront(std::ssize(blocks)))), shape);
  return Pad(b, x, (*sides)[0], (*sides)[1]);
}

TensorId Positions(GraphBuilder& b, const Size& count, int64_t later_axes) {
  if (!IsListable(b, count)) return kNoTensor;
  SizeList shape(later_axes + 1, 1);
  shape[0] = count;
  if (count.known()) return b.Reshape(b.Ints(Iota(count.known_value())), shape);
  const TensorId ones = BroadcastTo(b, b.Scalar(DType::kInt64, 1), {count});
  return b.Reshape(b.Map(b.Add(op::CumulativeSum{}, {ones}), [](Expr sum) { return sum - 1; }), shape);
}

TensorId OneHot(GraphBuilder& b, TensorId indices, const Size& size, int64_t axis, TensorId off, TensorId on) {
  const std::optional<int64_t> place = ResolveAxis(b, axis, b.rank(indices) + 1);
  if (!place || !IsCount(b, size, 0, "a depth")) return kNoTensor;
  return b.MapAll({Unsqueeze(b, b.Convert(indices, DType::kInt64), {*place}),
                   Positions(b, size, b.rank(indices) - *place), b.Reshape(on, {}), b.Reshape(off, {})},
                  [](const std::vector<Expr>& in) { return Select(Equal(in[0], in[1]), in[2], in[3]); });
}

bool IsListable(GraphBuilder& b, const Size& cells) {
  if (cells.least() > kMaxListed)
    b.Fail(Invalid("an axis of ", cells.least(), " is too long for it; the limit is ", kMaxListed));
  return b.ok();
}

}  // namespace hone
