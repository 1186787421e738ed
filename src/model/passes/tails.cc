#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone::passes {
namespace {

// A task's epilogue is emitted many times over.
constexpr size_t kMostOperations = 128;

bool CanTakeATail(const Graph& graph, const Node* node) {
  const op::Conv* conv = node == nullptr ? nullptr : node->As<op::Conv>();
  if (conv == nullptr || conv->tail || conv->blocked || conv->output_layout != Layout::kNhwc) return false;
  if (conv->integer ? conv->integer->residual || conv->integer->table : !IsFloat(graph.type(node->inputs[0]).dtype))
    return false;
  return graph.constant(node->inputs[1]) != nullptr && graph.constant(node->inputs[2]) != nullptr;
}

// How an input of a Map lies against its result, if that is a way which a tail can read.
std::optional<op::Tail::Input> AsTailInput(const TensorType& input, const TensorType& result) {
  if (input.elements() == 1) return op::Tail::Input{input.dtype, op::Tail::kScalar};
  if (input.elements() == result.elements()) return op::Tail::Input{input.dtype, op::Tail::kWhole};
  const Size& channels = result.shape.back();
  if (input.elements() == channels && input.shape.back() == channels)
    return op::Tail::Input{input.dtype, op::Tail::kPerChannel};
  SizeList shape = input.shape;
  shape.insert(shape.begin(), result.rank() - input.rank(), 1);
  while (shape.back() == 1) shape.pop_back();
  if (shape.size() == result.shape.size() || !std::equal(shape.begin(), shape.end(), result.shape.begin()))
    return std::nullopt;
  return op::Tail::Input{input.dtype, op::Tail::kPerPixels,
                         Product(result.shape, std::ssize(shape), result.rank() - 1)};
}

// The shape in which such an input broadcasts against the layer's own result, if there is one.
std::optional<SizeList> ShapeBeside(const op::Tail::Input& input, SizeList sums) {
  if (input.extent == op::Tail::kScalar) return SizeList();
  if (input.extent == op::Tail::kPerChannel) return SizeList{sums.back()};
  if (input.extent == op::Tail::kWhole) return sums;
  sums.back() = 1;
  Size pixels = 1;
  for (auto size = sums.rbegin(); size != sums.rend() && pixels != input.pixels; ++size)
    pixels *= std::exchange(*size, 1);
  return pixels == input.pixels ? std::optional(sums) : std::nullopt;
}

Formula WithInputsSwapped(Formula formula, int64_t a, int64_t b) {
  for (Operation& operation : formula) {
    if (operation.op == Opcode::kInput && (operation.immediate == a || operation.immediate == b))
      operation.immediate = a + b - operation.immediate;
  }
  return formula;
}

// The layer that alone feeds this input of a Map, if each of its sums gives one of the Map's results.
const Node* LayerBehind(const Graph& graph, const Rewriter& rewriter, TensorId input, const TensorType& result) {
  const Node* producer = rewriter.HasOneUse(input) ? graph.producer(input) : nullptr;
  if (producer != nullptr && producer->As<op::Reshape>())
    producer = rewriter.HasOneUse(producer->inputs[0]) ? graph.producer(producer->inputs[0]) : nullptr;
  if (!CanTakeATail(graph, producer) || result.rank() == 0) return nullptr;
  const TensorType& sums = graph.type(producer->outputs[0]);
  return sums.elements() == result.elements() && sums.shape.back() == result.shape.back() ? producer : nullptr;
}

// `inputs` are the Map's, with the sums first.
std::optional<TensorId> WithTail(Rewriter& rewriter, const Node& layer, const TensorType& sums, const Formula& formula,
                                 const TensorIds& inputs, const TensorType& result) {
  GraphBuilder& b = rewriter.builder();
  op::Conv conv = *layer.As<op::Conv>();
  op::Tail tail = {formula};
  TensorIds operands;
  for (const TensorId input : layer.inputs) operands.push_back(rewriter.Translate(input));
  for (const TensorId input : std::span(inputs).subspan(1)) {
    const std::optional<op::Tail::Input> read = AsTailInput(b.type(input), result);
    const std::optional<SizeList> shape = read ? ShapeBeside(*read, sums.shape) : std::nullopt;
    if (!read || !shape) return std::nullopt;
    tail.inputs.push_back(*read);
    operands.push_back(b.Reshape(input, *shape));
  }
  conv.tail = tail;
  b.set_origin(layer.origin);
  return b.Add(conv, operands);
}

}  // namespace

absl::StatusOr<Graph> FoldTails(const Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
    const auto* map = node.As<op::Map>();
    if (map == nullptr || map->formula.size() > kMostOperations) return std::nullopt;
    const TensorType& result = graph.type(node.outputs[0]);
    if (result.dtype == DType::kBool) return std::nullopt;
    // Of several, the last: the others' sums are there by then.
    for (int64_t i = std::ssize(inputs) - 1; i >= 0; --i) {
      const Node* layer = LayerBehind(graph, rewriter, node.inputs[i], result);
      if (layer == nullptr) continue;
      TensorIds ordered = inputs;
      std::swap(ordered[0], ordered[i]);
      const std::optional<TensorId> fused = WithTail(rewriter, *layer, graph.type(layer->outputs[0]),
                                                     WithInputsSwapped(map->formula, 0, i), ordered, result);
      if (fused) return rewriter.builder().Reshape(*fused, result.shape);
    }
    return std::nullopt;
  });
}

}  // namespace hone::passes
