#include "src/quantize/prepare.h"

#include <algorithm>
#include <cmath>

#include "src/model/import/lowering/shaping.h"
#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"
#include "src/quantize/detections.h"

namespace hone::quantize {
namespace {

absl::Status CheckIsFloat(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const auto* conv = node.As<op::Conv>();
    const auto is_dequantized = [&](size_t input) {
      return graph.producer(node.inputs[input]) != nullptr && graph.producer(node.inputs[input])->As<op::Dequantize>();
    };
    const bool integer_layer = conv != nullptr && (conv->integer || (is_dequantized(0) && is_dequantized(1)));
    if (integer_layer)
      return Invalid("the model is quantized already, at ", graph.origins[node.origin].Describe(),
                     ". `hone tune` takes it as it is");
  }
  return absl::OkStatus();
}

// Infinity has its uses elsewhere, as in masks.
absl::Status CheckConstants(const Graph& graph, const char* when) {
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Array* constant = graph.constant(node.inputs[i]);
      if (constant == nullptr || !IsFloat(constant->dtype())) continue;
      const bool of_layer = node.As<op::Conv>() != nullptr;
      const std::span<const float> values = constant->As<float>();
      const auto bad = std::ranges::find_if(
          values, [&](float value) { return of_layer ? !std::isfinite(value) : std::isnan(value); });
      if (bad == values.end()) continue;
      return Invalid(graph.origins[node.origin].Describe(), ": there is ", std::isnan(*bad) ? "a NaN" : "an infinity",
                     " in its ",
                     !of_layer ? "constants"
                     : i == 1  ? "weights"
                               : "bias",
                     when, ". Train or export the model again");
    }
  }
  return absl::OkStatus();
}

// x - c as x + -c, and x / c as x * (1 / c), which are the forms that fold into a layer. A mask goes the other way,
// because in a bias it would take up the layer's whole range.
std::optional<TensorId> AsSumOrProduct(GraphBuilder& b, const Node& node, TensorIds inputs) {
  constexpr float kSmallestMask = 1e4;
  const auto* map = node.As<op::Map>();
  if (map != nullptr && IsBinary(map->formula, Opcode::kAdd) && b.IsKnown(inputs[0])) std::swap(inputs[0], inputs[1]);
  if (map == nullptr || inputs.size() != 2 || !b.IsKnown(inputs[1]) || !IsFloat(b.dtype(inputs[1])))
    return std::nullopt;
  const std::vector<float> values = b.Value(inputs[1]).value_or(Array()).Floats();
  const bool is_mask = std::ranges::any_of(values, [](float value) { return std::abs(value) >= kSmallestMask; });
  if (IsBinary(map->formula, is_mask ? Opcode::kAdd : Opcode::kSub))
    return b.Binary(is_mask ? Opcode::kSub : Opcode::kAdd, inputs[0], b.Map(inputs[1], [](Expr c) { return 0 - c; }));
  if (IsBinary(map->formula, Opcode::kDiv))
    return b.Binary(Opcode::kMul, inputs[0], b.Map(inputs[1], [](Expr c) { return 1 / c; }));
  return std::nullopt;
}

// A 1-D convolution ends in a reshape, which would keep its normalization and its clamp away from it.
std::optional<TensorId> BeforeReshape(GraphBuilder& b, const Node& node, TensorIds inputs) {
  const auto reshape = b.MadeBy<op::Reshape>(inputs[0]);
  if (!reshape || (!node.As<op::Clamp>() && !node.As<op::Map>()) || b.rank(inputs[0]) == 0 ||
      b.rank(reshape->inputs[0]) == 0)
    return std::nullopt;
  const Size channels = reshape->op.shape.back();
  for (size_t i = 1; i < inputs.size(); ++i) {
    const TensorType type = b.type(inputs[i]);
    const bool by_channel = type.elements() == channels && type.rank() > 0 && type.shape.back() == channels &&
                            b.shape(reshape->inputs[0]).back() == channels;
    if (!b.IsKnown(inputs[i]) || type.rank() > b.rank(inputs[0]) || (type.elements() != 1 && !by_channel))
      return std::nullopt;
    inputs[i] = b.Reshape(inputs[i], {type.elements()});
  }
  inputs[0] = reshape->inputs[0];
  return b.Add(reshape->op, {b.Add(node.op, inputs)});
}

// Flattening a pooled image needs no transpose, which would hide where its channels are.
std::optional<TensorId> WithoutNeedlessTranspose(GraphBuilder& b, const Node& node, const TensorIds& inputs) {
  const auto transpose = node.As<op::Reshape>() ? b.MadeBy<op::Transpose>(inputs[0]) : std::nullopt;
  if (!transpose) return std::nullopt;
  Shape moved = transpose->op.permutation;
  std::erase_if(moved, [&](int64_t axis) { return b.shape(transpose->inputs[0])[axis] == 1; });
  return std::ranges::is_sorted(moved) ? std::optional(b.Add(node.op, transpose->inputs)) : std::nullopt;
}

// ONNX keeps nothing between runs. A recurrent layer can do without that, and a streaming model cannot.
absl::StatusOr<Graph> WithoutState(Graph graph) {
  if (StateBytes(graph) == 0) return graph;
  for (const Node& node : graph.nodes) {
    if (!node.As<op::ReadState>() || graph.origins[node.origin].type.ends_with("LSTM")) continue;
    return Unsupported(graph.origins[node.origin].Describe(),
                       ": an ONNX file cannot keep a variable between runs. Export the model with its state as inputs "
                       "and outputs, or use the quantizer of its own runtime, whose result hone builds");
  }
  return Rewriter(graph).Run([](const Node& node, const TensorIds& inputs) {
    return IsOneOf<op::ReadState, op::WriteState>(node.op) ? std::optional(inputs[0]) : std::nullopt;
  });
}

// ONNX has no operator for it in the opsets that are written. The cells after a padded text's new ones keep their
// values here, which no query sees.
std::optional<TensorId> AppendAsScatter(GraphBuilder& b, const Node& node, const TensorIds& inputs) {
  const auto* append = node.As<op::Append>();
  if (append == nullptr) return std::nullopt;
  SizeList after(b.rank(inputs[0]), 0);
  after[append->axis] = append->end - append->filled;
  const TensorId padded = Pad(b, inputs[0], SizeList(after.size(), 0), after);
  const SizeList addressed = b.shape(inputs[1]).Part(0, append->axis + 1);
  TensorIds coordinates;
  for (int64_t axis = 0; axis <= append->axis; ++axis) {
    TensorId along = Positions(b, addressed[axis], append->axis - axis);
    if (axis == append->axis) {
      SizeList by_text(addressed.size(), 1);
      by_text[0] = addressed[0];
      along = b.Binary(Opcode::kAdd, along, b.Reshape(inputs[2], by_text));
    }
    coordinates.push_back(Unsqueeze(b, BroadcastTo(b, along, addressed), {-1}));
  }
  const Formula replace = MakeFormula(b.dtypes({padded, padded}), [](const std::vector<Expr>& in) { return in[1]; });
  return b.Add(op::ScatterNd{replace}, {padded, Concat(b, coordinates, -1), inputs[1]});
}

using Rule = std::optional<TensorId> (*)(Rewriter&, const Node&, const TensorIds&);

absl::StatusOr<Graph> Rewrite(const Graph& graph, Rule rule) {
  Rewriter rewriter(graph, /*fold_dequantize=*/true);
  return rewriter.Run([&](const Node& node, const TensorIds& inputs) { return rule(rewriter, node, inputs); });
}

}  // namespace

absl::StatusOr<Graph> PrepareFloatGraph(const Graph& imported) {
  HONE_RETURN_IF_ERROR(CheckAllSupported(imported));
  HONE_RETURN_IF_ERROR(CheckIsFloat(imported));
  HONE_RETURN_IF_ERROR(CheckConstants(imported, ""));
  HONE_ASSIGN_OR_RETURN(Graph graph, ExpandDetections(imported));
  HONE_ASSIGN_OR_RETURN(graph, WithoutState(std::move(graph)));
  HONE_ASSIGN_OR_RETURN(graph, Rewrite(graph, [](Rewriter& rewriter, const Node& node, const TensorIds& inputs) {
                          return AppendAsScatter(rewriter.builder(), node, inputs);
                        }));
  HONE_ASSIGN_OR_RETURN(graph, Rewrite(graph, [](Rewriter& rewriter, const Node& node, const TensorIds& inputs) {
                          return AsSumOrProduct(rewriter.builder(), node, inputs);
                        }));
  HONE_ASSIGN_OR_RETURN(graph, passes::PropagateLayout(graph));
  HONE_ASSIGN_OR_RETURN(graph, Rewrite(graph, [](Rewriter& rewriter, const Node& node, const TensorIds& inputs) {
                          return !node.inputs.empty() && rewriter.HasOneUse(node.inputs[0])
                                     ? BeforeReshape(rewriter.builder(), node, inputs)
                                     : std::nullopt;
                        }));
  HONE_ASSIGN_OR_RETURN(graph, Rewrite(graph, [](Rewriter& rewriter, const Node& node, const TensorIds& inputs) {
                          return WithoutNeedlessTranspose(rewriter.builder(), node, inputs);
                        }));
  HONE_ASSIGN_OR_RETURN(graph, passes::FoldChannelConstants(graph));
  HONE_RETURN_IF_ERROR(CheckConstants(graph, " once the scales after it are folded in"));
  return graph;
}

}  // namespace hone::quantize
