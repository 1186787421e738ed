#include "src/model/builder/simplify.h"

#include <algorithm>

#include "src/model/builder/blocks.h"
#include "src/model/graph/functions.h"

namespace hone {
namespace {

constexpr int64_t kMaxNewScales = 1 << 20;

// The parameters along `axis`, where index i there has those of channel(i).
template <typename Channel>
Quantization Remapped(const Quantization& from, int64_t axis, int64_t size, Channel channel) {
  Quantization to = {.scales = {}, .zero_points = {}, .axis = size == 1 ? 0 : axis};
  for (int64_t i = 0; i < size; ++i) {
    to.scales.push_back(from.scales[channel(i)]);
    to.zero_points.push_back(from.zero_points[channel(i)]);
  }
  return to;
}

// After how many channels the parameters repeat, as they do once groups have been merged into the channel axis.
int64_t PeriodOf(const Quantization& q) {
  const int64_t count = std::ssize(q.scales);
  for (int64_t period = 1; period < count; ++period) {
    const auto repeats = [&](const auto& values) {
      return std::equal(values.begin() + period, values.end(), values.begin());
    };
    if (count % period == 0 && repeats(q.scales) && repeats(q.zero_points)) return period;
  }
  return count;
}

// The quantization of the operator's output, if its channels still lie along one axis.
std::optional<Quantization> Follow(const Op& op, const Quantization& q, const SizeList& from, const SizeList& to) {
  if (q.per_tensor()) return q;
  if (const auto* transpose = std::get_if<op::Transpose>(&op)) {
    return Quantization{q.scales, q.zero_points, InversePermutation(transpose->permutation)[q.axis]};
  }
  if (const auto* slice = std::get_if<op::Slice>(&op)) {
    const Size& start = slice->starts[q.axis];
    if (!start.known() || !to[q.axis].known() || to[q.axis] == 0) return std::nullopt;
    return Remapped(q, q.axis, to[q.axis].known_value(),
                    [&](int64_t i) { return start.known_value() + i * slice->steps[q.axis]; });
  }
  if (std::holds_alternative<op::Pad>(op) && from[q.axis] == to[q.axis]) return q;
  if (!std::holds_alternative<op::Reshape>(op)) return std::nullopt;
  const Size inner = Product(from, q.axis + 1);
  const int64_t period = PeriodOf(q);
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    // So many neighbours along the new axis belong to one channel.
    const Size repeats = ExactQuotient(inner, Product(to, axis + 1)).value_or(0);
    if (!repeats.known() || repeats == 0 || !to[axis].known() || to[axis] == 0) continue;
    const int64_t size = to[axis].known_value();
    if (size % (period * repeats.known_value()) != 0 || size > std::max<int64_t>(std::ssize(q.scales), kMaxNewScales))
      continue;
    return Remapped(q, axis, size, [&](int64_t i) { return i / repeats.known_value() % period; });
  }
  return std::nullopt;
}

// Keeps a table of embeddings with a scale for each row, or each column, in its 8 bits.
TensorId GatherThenDequantize(GraphBuilder& b, const op::Gather& gather, TensorId table, TensorId indices,
                              Quantization q) {
  const TensorId stored = b.Add(gather, {table, indices});
  if (q.axis != gather.axis) {
    if (q.axis > gather.axis) q.axis += b.rank(indices) - 1;
    return b.Dequantize(stored, q);
  }
  Shape shape(b.rank(table), 1);
  shape[q.axis] = std::ssize(q.scales);
  const auto picked = [&](const Array& values) { return b.Add(gather, {b.Constant(values), indices}); };
  return b.MapAll(
      {stored, picked(Array::FromInts(DType::kInt32, shape, q.zero_points)),
       picked(Array::FromFloats(shape, q.scales))},
      [](const std::vector<Expr>& in) { return Cast(Cast(in[0], DType::kInt32) - in[1], DType::kFloat32) * in[2]; });
}

std::optional<TensorId> SinkDequantize(GraphBuilder& b, const Op& op, TensorIds inputs, const SizeList& shape) {
  if (!OnlyPicksValues(op) && !std::holds_alternative<op::ArgExtreme>(op)) return std::nullopt;
  const auto source = b.MadeBy<op::Dequantize>(inputs[0]);
  if (!source) return std::nullopt;
  const Quantization& q = source->op.quantization;
  const DType stored = b.dtype(source->inputs[0]);
  if (std::holds_alternative<op::ArgExtreme>(op) && q.per_tensor() && IsByte(stored)) return b.Add(op, source->inputs);
  if (const auto* gather = std::get_if<op::Gather>(&op);
      gather != nullptr && !q.per_tensor() && !b.IsKnown(inputs[1])) {
    return GatherThenDequantize(b, *gather, source->inputs[0], inputs[1], q);
  }
  if (!OnlyPicksValues(op)) return std::nullopt;
  const std::optional<Quantization> moved = Follow(op, q, b.shape(inputs[0]), shape);
  if (!moved) return std::nullopt;

  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!IsDataInput(op, i)) continue;
    const auto other = b.MadeBy<op::Dequantize>(inputs[i]);
    if (other && other->op.quantization == q && b.dtype(other->inputs[0]) == stored) {
      inputs[i] = other->inputs[0];
      continue;
    }
    const bool zero =
        std::holds_alternative<op::Pad>(op) && b.IsKnown(inputs[i]) && b.Value(inputs[i])->FloatAt(0) == 0;
    if (!zero || std::ranges::min(q.zero_points) != std::ranges::max(q.zero_points)) return std::nullopt;
    inputs[i] = b.Scalar(stored, static_cast<double>(q.zero_point()));
  }
  return b.Dequantize(b.Add(op, inputs), *moved);
}

}  // namespace

bool DoesNothing(const Op& op, const TensorType& in, const TensorType& out) {
  if (in != out) return false;
  if (const auto* transpose = std::get_if<op::Transpose>(&op)) return std::ranges::is_sorted(transpose->permutation);
  if (const auto* slice = std::get_if<op::Slice>(&op))
    return slice->steps == Shape(in.rank(), 1) && slice->starts == SizeList(in.rank(), 0);
  if (const auto* map = std::get_if<op::Map>(&op))
    return map->formula == Formula{{.op = Opcode::kInput, .dtype = in.dtype}};
  if (const auto* clamp = std::get_if<op::Clamp>(&op)) return *clamp == op::Clamp{};
  return IsOneOf<op::Reshape, op::Pad, op::Concat, op::Reduce>(op);
}

bool OnlyPicksValues(const Op& op) {
  if (const auto* pool = std::get_if<op::Pool>(&op)) return pool->kind == op::Pool::kMax;
  if (const auto* reduce = std::get_if<op::Reduce>(&op)) return reduce->picks_a_value();
  return std::holds_alternative<op::Reshape>(op) || std::holds_alternative<op::Transpose>(op) ||
         std::holds_alternative<op::Slice>(op) || std::holds_alternative<op::Pad>(op) ||
         std::holds_alternative<op::Concat>(op) || std::holds_alternative<op::Gather>(op) ||
         std::holds_alternative<op::GatherNd>(op);
}

bool IsDataInput(const Op& op, size_t index) {
  return index == 0 || std::holds_alternative<op::Concat>(op) || std::holds_alternative<op::Pad>(op);
}

std::optional<TensorId> Simplify(GraphBuilder& b, const Op& op, const TensorIds& inputs,
                                 const std::vector<TensorType>& outputs) {
  if (outputs.size() != 1 || inputs.empty()) return std::nullopt;
  if (DoesNothing(op, b.type(inputs[0]), outputs[0])) return inputs[0];
  if (const auto inner = b.MadeBy<op::Reshape>(inputs[0]); inner && std::holds_alternative<op::Reshape>(op)) {
    return b.Add(op, inner->inputs);
  }
  if (const auto inner = b.MadeBy<op::Transpose>(inputs[0]); inner && std::holds_alternative<op::Transpose>(op)) {
    return b.Transpose(inner->inputs[0], Permuted(inner->op.permutation, std::get<op::Transpose>(op).permutation));
  }
  if (const auto moved = OnlyPicksValues(op) ? MoveBlocks(b, op, inputs, outputs[0].shape) : std::nullopt) return moved;
  return SinkDequantize(b, op, inputs, outputs[0].shape);
}

}  // namespace hone
