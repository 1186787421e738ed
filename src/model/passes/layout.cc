#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone::passes {
namespace {

// The transpose that made `x`. The builder keeps Dequantize outermost, so this looks through one.
std::optional<Shape> PendingPermutation(const GraphBuilder& b, TensorId x) {
  if (const auto dequantize = b.MadeBy<op::Dequantize>(x)) x = dequantize->inputs[0];
  const auto transpose = b.MadeBy<op::Transpose>(x);
  return transpose ? std::optional(transpose->op.permutation) : std::nullopt;
}

// The operator that does the same to the tensor before it was transposed, whose axis order[i] became axis i.
std::optional<Op> BeforeTranspose(Op op, const Shape& order, const std::vector<TensorType>& inputs) {
  const Shape inverse = InversePermutation(order);
  if (auto* quantize = std::get_if<op::Quantize>(&op)) {
    if (!quantize->quantization.per_tensor()) quantize->quantization.axis = order[quantize->quantization.axis];
  } else if (auto* concat = std::get_if<op::Concat>(&op)) {
    concat->axis = order[concat->axis];
  } else if (auto* arg = std::get_if<op::ArgExtreme>(&op)) {
    arg->axis = order[arg->axis];
  } else if (auto* gather = std::get_if<op::Gather>(&op); gather != nullptr && inputs[1].rank() == 1) {
    gather->axis = order[gather->axis];
  } else if (auto* pad = std::get_if<op::Pad>(&op)) {
    *pad = {Permuted(pad->before, inverse), Permuted(pad->after, inverse)};
  } else if (auto* slice = std::get_if<op::Slice>(&op)) {
    *slice = {Permuted(slice->starts, inverse), Permuted(slice->steps, inverse), Permuted(slice->shape, inverse)};
  } else if (auto* reduce = std::get_if<op::Reduce>(&op)) {
    for (int64_t axis = reduce->first_axis + 1; axis < reduce->end_axis; ++axis) {
      if (order[axis] != order[axis - 1] + 1) return std::nullopt;
    }
    *reduce = {reduce->kind, order[reduce->first_axis], order[reduce->end_axis - 1] + 1};
  } else if (!std::holds_alternative<op::Map>(op) && !std::holds_alternative<op::Clamp>(op)) {
    return std::nullopt;
  }
  return op;
}

// Tensors [batch, tokens, width] whose rows are centred on their mean, as in a layer norm. A transpose that went past
// their readers, as from a vision transformer's patches, would follow the residuals through the whole model.
std::vector<bool> FindNormalizedRows(const Graph& graph) {
  std::vector<bool> normalized(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    const Node* mean = node.As<op::Map>() && node.inputs.size() == 2 ? graph.producer(node.inputs[1]) : nullptr;
    if (mean == nullptr || !mean->As<op::Reduce>() || mean->inputs[0] != node.inputs[0]) continue;
    if (*mean->As<op::Reduce>() == op::Reduce{op::Reduce::kMean, 2, 3} && graph.type(node.inputs[0]).rank() == 3)
      normalized[node.inputs[0]] = true;
  }
  return normalized;
}

// An image that lies as NCHW is pooled plane by plane, so that its transpose goes on, and is of the smaller result.
std::optional<TensorId> PoolPlanes(GraphBuilder& b, const op::Pool& pool, TensorId image, const SizeList& result) {
  constexpr int64_t kNarrowest = 8;  // Or its rows would leave most of a vector empty.
  // Each row has a fixed cost. Where the channels fill a vector, short rows cost more than the transposes do.
  constexpr int64_t kManyChannels = 16;
  constexpr int64_t kShortRow = 24;
  if (PendingPermutation(b, image) != Shape{0, 2, 3, 1} || result[2].most() < kNarrowest) return std::nullopt;
  const SizeList shape = b.shape(image);
  if (shape[3].least() >= kManyChannels && result[2].most() <= kShortRow) return std::nullopt;
  const TensorId planes = b.Reshape(b.Transpose(image, {0, 3, 1, 2}), {shape[0] * shape[3], shape[1], shape[2], 1});
  return b.Transpose(b.Reshape(b.Add(pool, {planes}), {result[0], result[3], result[1], result[2]}), {0, 2, 3, 1});
}

}  // namespace

absl::StatusOr<Graph> PropagateLayout(const Graph& graph) {
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  const std::vector<bool> normalized = FindNormalizedRows(graph);
  return rewriter.Run([&](const Node& node, TensorIds inputs) -> std::optional<TensorId> {
    if (std::ranges::any_of(node.inputs, [&](TensorId id) { return id != kNoTensor && normalized[id]; }))
      return std::nullopt;
    if (const auto* pool = node.As<op::Pool>())
      return PoolPlanes(b, *pool, inputs[0], graph.type(node.outputs[0]).shape);
    const int64_t rank = graph.type(node.outputs[0]).rank();
    const size_t laid_out =
        node.As<op::Map>() || node.As<op::Concat>() ? inputs.size() : std::min<size_t>(inputs.size(), 1);
    std::optional<Shape> order;
    for (size_t i = 0; i < laid_out && !order; ++i) {
      if (b.rank(inputs[i]) == rank) order = PendingPermutation(b, inputs[i]);
    }
    const std::optional<Op> moved = order ? BeforeTranspose(node.op, *order, graph.types(node.inputs)) : std::nullopt;
    if (!order || !moved) return std::nullopt;
    for (size_t i = 0; i < laid_out; ++i) {
      SizeList shape = b.shape(inputs[i]);
      shape.insert(shape.begin(), rank - std::ssize(shape), 1);
      inputs[i] = b.Transpose(b.Reshape(inputs[i], shape), InversePermutation(*order));
    }
    return b.Transpose(b.Add(*moved, inputs), *order);
  });
}

}  // namespace hone::passes
