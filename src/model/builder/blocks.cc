#include "src/model/builder/blocks.h"

#include <algorithm>

#include "src/base/arithmetic.h"
#include "src/model/graph/functions.h"

namespace hone {
namespace {

// The axis of `to` that is `axis` of `from`, if the reshape leaves it whole.
std::optional<int64_t> SameAxis(const SizeList& from, int64_t axis, const SizeList& to) {
  for (int64_t candidate = 0; candidate < std::ssize(to); ++candidate) {
    if (to[candidate] == from[axis] && Product(to, candidate) == Product(from, axis)) return candidate;
  }
  return std::nullopt;
}

}  // namespace

TensorId RepeatOverBlocks(GraphBuilder& b, TensorId parameters, int64_t axis, int64_t block, const Size& size) {
  SizeList shape = b.shape(parameters);
  const SizeList one_each = {Product(shape, 0, axis), shape[axis], 1, Product(shape, axis + 1)};
  const SizeList repeated = {one_each[0], one_each[1], Lesser(block, size), one_each[3]};
  const TensorId whole_blocks = b.Add(op::Slice{Shape(4), {1, 1, 0, 1}, repeated}, {b.Reshape(parameters, one_each)});
  shape[axis] *= repeated[2];
  const TensorId too_long = b.Reshape(whole_blocks, shape);
  shape[axis] = size;
  return b.Add(op::Slice{Shape(shape.size()), Shape(shape.size(), 1), shape}, {too_long});
}

TensorId DequantizeBlocks(GraphBuilder& b, const op::DequantizeBlocks& blocks, TensorId x, TensorId scales,
                          TensorId zero_points) {
  if (!b.ok()) return kNoTensor;
  const TensorIds inputs = {x, scales, zero_points};
  const auto is_constant = [&](TensorId id) { return b.graph().constant(id) != nullptr; };
  if (std::ranges::all_of(inputs, is_constant) && IsByte(b.dtype(x)) && b.dtype(zero_points) == b.dtype(x))
    return b.Add(blocks, inputs);
  const auto repeated = [&](TensorId parameters) {
    return RepeatOverBlocks(b, parameters, blocks.axis, blocks.block, b.shape(x)[blocks.axis]);
  };
  return b.MapAll({x, repeated(scales), repeated(zero_points)}, [](const std::vector<Expr>& in) {
    return (Cast(in[0], DType::kFloat32) - Cast(in[2], DType::kFloat32)) * in[1];
  });
}

std::optional<TensorId> MoveBlocks(GraphBuilder& b, const Op& op, const TensorIds& inputs, const SizeList& result) {
  const auto source = b.MadeBy<op::DequantizeBlocks>(inputs[0]);
  if (!source) return std::nullopt;
  op::DequantizeBlocks blocks = source->op;
  const auto moved = [&](const std::function<TensorId(TensorId)>& move) {
    const TensorId bytes = move(source->inputs[0]);
    const TensorId scales = move(source->inputs[1]);
    return DequantizeBlocks(b, blocks, bytes, scales, move(source->inputs[2]));
  };

  if (const auto* transpose = std::get_if<op::Transpose>(&op)) {
    blocks.axis = InversePermutation(transpose->permutation)[blocks.axis];
    return moved([&](TensorId part) { return b.Add(op, {part}); });
  }
  if (const auto* gather = std::get_if<op::Gather>(&op); gather != nullptr && gather->axis != blocks.axis) {
    if (blocks.axis > gather->axis) blocks.axis += b.rank(inputs[1]) - 1;
    return moved([&](TensorId part) { return b.Add(op, {part, inputs[1]}); });
  }
  if (const std::optional<int64_t> axis = SameAxis(b.shape(inputs[0]), blocks.axis, result);
      axis && std::holds_alternative<op::Reshape>(op)) {
    blocks.axis = *axis;
    return moved([&](TensorId part) {
      SizeList shape = result;
      shape[blocks.axis] = b.shape(part)[source->op.axis];
      return b.Reshape(part, shape);
    });
  }
  TensorIds expanded = inputs;
  expanded[0] = b.Constant(b.Value(inputs[0]).value_or(Array()));
  return b.Add(op, expanded);
}

}  // namespace hone
