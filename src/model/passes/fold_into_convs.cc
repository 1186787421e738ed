#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone::passes {
namespace {

using ConvSource = GraphBuilder::Source<op::Conv>;

// Whether the transpose only moves axes of size 1.
bool IsReshape(const SizeList& from, const Shape& permutation) {
  Shape moved;
  std::ranges::copy_if(permutation, std::back_inserter(moved), [&](int64_t axis) { return from[axis] != 1; });
  return std::ranges::is_sorted(moved);
}

// Only tasks run on the kernels that can do these extras.
bool IsTask(const GraphBuilder& b, const op::Conv& conv, const TensorIds& inputs) {
  if (TakesArrivingWeights(conv, b.type(inputs[1]))) return true;
  return b.IsKnown(inputs[1]) && b.IsKnown(inputs[2]) && (conv.integer || IsFloat(b.dtype(inputs[0])));
}

bool FoldPad(const GraphBuilder& b, op::Conv& conv, TensorId& x) {
  const auto pad = b.MadeBy<op::Pad>(x);
  const std::optional<Array> filling = pad ? b.Value(pad->inputs[1]) : std::nullopt;
  if (!pad || !filling || b.type(pad->inputs[0]).is_empty()) return false;
  if (filling->FloatAt(0) != static_cast<float>(conv.integer ? conv.integer->input_zero_point : 0)) return false;
  const SizeList before = ImageShape(conv, pad->op.before);
  const SizeList after = ImageShape(conv, pad->op.after);
  if (before[0] + after[0] + before[3] + after[3] != 0) return false;
  Window window = conv.window;
  for (int axis = 0; axis < 2; ++axis) {
    window[axis].pad_before += before[axis + 1];
    window[axis].pad_after += after[axis + 1];
    if (std::max(window[axis].pad_before.most(), window[axis].pad_after.most()) > kMaxWindow) return false;
  }
  conv.window = window;
  x = pad->inputs[0];
  return true;
}

TensorId FoldInputSide(GraphBuilder& b, op::Conv conv, TensorIds inputs, bool only_reader) {
  FoldPad(b, conv, inputs[0]);
  if (const auto transpose = b.MadeBy<op::Transpose>(inputs[0]);
      only_reader && transpose && transpose->op.permutation == Shape{0, 2, 3, 1}) {
    conv.input_layout = Layout::kNchw;
    inputs[0] = transpose->inputs[0];
    FoldPad(b, conv, inputs[0]);
  }
  return b.Add(conv, inputs);
}

// A convolution that also does what `node` does to `conv`, if there is one. `side` is which input of the node it is.
std::optional<ConvSource> FoldOutputSide(const GraphBuilder& b, const Node& node, const TensorIds& inputs, size_t side,
                                         ConvSource conv) {
  if (conv.op.output_layout != Layout::kNhwc) return std::nullopt;
  if (const auto* transpose = node.As<op::Transpose>()) {
    if (conv.op.dense || transpose->permutation != Shape{0, 3, 1, 2}) return std::nullopt;
    if (HasOpenImages(conv.op, b.shape(conv.inputs[0]))) return std::nullopt;  // Their kernels write only NHWC.
    conv.op.output_layout = Layout::kNchw;
    return conv;
  }
  if (const auto* clamp = node.As<op::Clamp>()) {
    if (conv.op.clamp != op::Clamp()) return std::nullopt;
    conv.op.clamp = *clamp;
    return conv;
  }
  if (const auto* add = node.As<op::QuantizedAdd>()) {
    if (!conv.op.integer || conv.op.integer->residual) return std::nullopt;
    if (b.shape(inputs[0]) != b.shape(inputs[1])) return std::nullopt;
    conv.op.integer->residual = side == 0 ? add->add : add->add.Swapped();
    conv.inputs.push_back(inputs[1 - side]);
    return conv;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Graph> FoldIntoConvs(const Graph& graph) {
  Rewriter rewriter(graph, /*fold_dequantize=*/true);
  GraphBuilder& b = rewriter.builder();
  return rewriter.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
    if (const auto* conv = node.As<op::Conv>()) {
      if (conv->dense || !IsTask(b, *conv, inputs)) return std::nullopt;
      return FoldInputSide(b, *conv, inputs, rewriter.HasOneUse(node.inputs[0]));
    }
    if (const auto* transpose = node.As<op::Transpose>();
        transpose != nullptr && IsReshape(b.shape(inputs[0]), transpose->permutation)) {
      return b.Reshape(inputs[0], graph.type(node.outputs[0]).shape);
    }
    // Of two convolutions that are added, the later one does the adding.
    const size_t later = inputs.size() == 2 && inputs[1] > inputs[0] ? 1 : 0;
    for (const size_t side : {later, 1 - later}) {
      if (side >= inputs.size() || !rewriter.HasOneUse(node.inputs[side])) continue;
      const std::optional<ConvSource> conv = b.MadeBy<op::Conv>(inputs[side]);
      if (!conv || !IsTask(b, conv->op, conv->inputs)) continue;
      const std::optional<ConvSource> folded = FoldOutputSide(b, node, inputs, side, *conv);
      if (!folded) continue;
      b.set_origin(folded->origin);
      return b.Add(folded->op, folded->inputs);
    }
    return std::nullopt;
  });
}

absl::StatusOr<Graph> FoldTables(const Graph& graph) {
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  return rewriter.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
    const auto* lookup = node.As<op::Lookup>();
    // A table that changed the type would change the task's key.
    if (lookup == nullptr || !rewriter.HasOneUse(node.inputs[0]) || lookup->table.dtype() != b.dtype(inputs[0]))
      return std::nullopt;
    std::optional<ConvSource> conv = b.MadeBy<op::Conv>(inputs[0]);
    if (!conv || !conv->op.integer || conv->op.integer->table || !IsTask(b, conv->op, conv->inputs))
      return std::nullopt;
    conv->op.integer->table = lookup->table;
    b.set_origin(conv->origin);
    return b.Add(conv->op, conv->inputs);
  });
}

}  // namespace hone::passes
