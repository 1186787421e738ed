// A decoder takes its keys and values so far as inputs, and gives them back with the new ones. Here those ports become
// buffers that may have more cells than are used, so that a present can be its past:
//
//   before    present = concat(past, new)              attention(present)
//   after     buffer' = append(buffer, new)            attention(slice(buffer'))
//
// Attention sees through the slice, and reads the buffer with its strides.
#include <set>

#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone {
namespace passes {
namespace {

// For x * constant with one value: the place of x among the node's inputs.
std::optional<size_t> ScaledInput(const Graph& graph, const Node* node) {
  if (node == nullptr || !node->As<op::Map>() || !IsBinary(node->As<op::Map>()->formula, Opcode::kMul))
    return std::nullopt;
  for (const size_t place : {0, 1}) {
    const Array* factor = graph.constant(node->inputs[1 - place]);
    if (factor != nullptr && factor->size() == 1 && graph.type(node->inputs[place]) == graph.type(node->outputs[0]))
      return place;
  }
  return std::nullopt;
}

TensorId BeforeMovesAndRounding(const Graph& graph, TensorId tensor) {
  while (const Node* node = graph.producer(tensor)) {
    if (!IsOneOf<op::Reshape, op::Transpose, op::Slice, op::Quantize, op::Dequantize>(node->op)) break;
    tensor = node->inputs[0];
  }
  return tensor;
}

// Its number, or -1.
int AmongPorts(const std::vector<Port>& ports, TensorId tensor) {
  const auto found = std::ranges::find(ports, tensor, &Port::tensor);
  return found == ports.end() ? -1 : static_cast<int>(found - ports.begin());
}

// What a node does to its first input, if it adds cells at the end of an axis other than the first.
std::optional<op::Append> AsAppend(const Graph& graph, const Node* node) {
  if (node == nullptr) return std::nullopt;
  if (const auto* append = node->As<op::Append>()) return *append;
  const auto* concat = node->As<op::Concat>();
  if (concat == nullptr || node->inputs.size() != 2 || concat->axis == 0) return std::nullopt;
  const Size& end = graph.type(node->outputs[0]).shape[concat->axis];
  return op::Append{concat->axis, graph.type(node->inputs[0]).shape[concat->axis], end, end};
}

// A product's right side that is a cache times a number, which would be a copy of the whole cache.
struct ScaledCache {
  TensorId values;
  TensorId factor;
  std::vector<const Node*> later_moves;  // The last comes first.
};

std::optional<ScaledCache> ScaledCacheOf(const Graph& graph, const Node& node) {
  if (!node.As<op::MatMul>() || !IsFloat(graph.type(node.outputs[0]).dtype)) return std::nullopt;
  std::vector<const Node*> moves;
  const Node* scaling = graph.producer(node.inputs[1]);
  for (; scaling != nullptr && IsOneOf<op::Reshape, op::Transpose, op::Slice>(scaling->op);
       scaling = graph.producer(scaling->inputs[0]))
    moves.push_back(scaling);
  const std::optional<size_t> place = ScaledInput(graph, scaling);
  if (!place) return std::nullopt;
  TensorId source = BeforeMovesAndRounding(graph, scaling->inputs[*place]);
  if (AsAppend(graph, graph.producer(source))) source = graph.producer(source)->inputs[0];
  if (AmongPorts(graph.inputs, source) < 0) return std::nullopt;
  return ScaledCache{scaling->inputs[*place], scaling->inputs[1 - *place], moves};
}

// PyTorch scales both the queries and the keys.
absl::StatusOr<Graph> ScaleOnlyQueries(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [&](const Node& node) { return ScaledCacheOf(graph, node).has_value(); }))
    return graph;
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  return rewriter.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
    const std::optional<ScaledCache> cache = ScaledCacheOf(graph, node);
    if (!cache) return std::nullopt;
    TensorId keys = rewriter.Translate(cache->values);
    for (auto move = cache->later_moves.rbegin(); move != cache->later_moves.rend(); ++move)
      keys = b.Add((*move)->op, {keys});
    return b.Add(node.op, {b.Binary(Opcode::kMul, inputs[0], b.Reshape(rewriter.Translate(cache->factor), {})), keys});
  });
}

// Their kinds are all 0.
std::vector<Cache> FindCaches(const Graph& graph) {
  std::set<TensorId> attended;
  for (const Node& node : graph.nodes) {
    if (node.As<op::MatMul>()) attended.insert(BeforeMovesAndRounding(graph, node.inputs[1]));
  }
  const std::vector<int> uses = CountUses(graph);
  std::vector<Cache> caches;
  for (int output = 0; output < std::ssize(graph.outputs); ++output) {
    const TensorId present = graph.outputs[output].tensor;
    if (!attended.contains(present) || !IsFloat(graph.type(present).dtype)) continue;
    const std::optional<op::Append> append = AsAppend(graph, graph.producer(present));
    if (!append || std::ranges::count(graph.outputs, present, &Port::tensor) > 1) continue;
    const TensorId past = graph.producer(present)->inputs[0];
    const int input = AmongPorts(graph.inputs, past);
    if (input < 0 || uses[past] > 1) continue;
    const IntList& open_axes = graph.inputs[input].open_axes;
    if (!open_axes.empty() && open_axes[append->axis] >= 0)
      caches.push_back({input, output, static_cast<int>(append->axis)});
  }
  return caches;
}

void SortIntoKinds(SizedModel& model) {
  const auto are_alike = [&](const Cache& a, const Cache& b) {
    return a.axis == b.axis && std::ranges::all_of(model.regions, [&](const Graph& region) {
             return model.ShapeOfInput(a.input) == model.ShapeOfInput(b.input) &&
                    region.type(region.outputs[a.output].tensor) == region.type(region.outputs[b.output].tensor);
           });
  };
  for (Cache& cache : model.caches) {
    while (!are_alike(model.caches[cache.kind], cache)) ++cache.kind;
  }
}

absl::StatusOr<Graph> WithBuffers(const Graph& graph, const std::vector<Cache>& caches, const Size& capacity,
                                  const Size& append_only) {
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  std::set<const Node*> growing;
  for (const Cache& cache : caches) {
    growing.insert(graph.producer(graph.outputs[cache.output].tensor));
    Size& cells = b.graph().tensors[b.graph().inputs[cache.input].tensor].type.shape[cache.axis];
    cells = Greater(cells, capacity);
  }
  const auto grow_in_buffer = [&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
    std::optional<op::Append> append = growing.contains(&node) ? AsAppend(graph, &node) : std::nullopt;
    if (!append) return std::nullopt;
    append->capacity = Greater(append->end, capacity);
    append->least_start = append->filled * append_only;
    b.graph().sizes.Require({{(capacity - append->end) * Lesser(capacity, 1)},
                             "the cache would outgrow its buffer. Give it a larger capacity",
                             node.origin});
    const SizeList& used = graph.type(node.outputs[0]).shape;
    return b.Add(op::Slice{Shape(used.size()), Shape(used.size(), 1), used}, {b.Add(*append, inputs)});
  };
  HONE_ASSIGN_OR_RETURN(Graph result, rewriter.Run(grow_in_buffer));
  for (const Cache& cache : caches) {
    TensorId& present = result.outputs[cache.output].tensor;
    if (result.producer(present)->As<op::Slice>()) present = result.producer(present)->inputs[0];
  }
  return result;
}

// A caller then knows each output's size before the run.
bool HasPlainOutputs(const Graph& graph) {
  return std::ranges::all_of(graph.outputs, [&](const Port& output) {
    return output.tensor >= 0 && !graph.type(output.tensor).shape.depends_on_data();
  });
}

}  // namespace

absl::StatusOr<SizedModel> GrowCachesInPlace(const SizedModel& imported) {
  constexpr int64_t kNewAxes = 2;
  HONE_ASSIGN_OR_RETURN(SizedModel model, imported.Transformed(ScaleOnlyQueries));
  if (model.room_axis() >= 0 || std::ssize(model.axes) + kNewAxes > kMaxOpenAxes ||
      !std::ranges::all_of(model.regions, HasPlainOutputs))
    return model;
  const std::vector<Cache> caches = FindCaches(model.graph());
  const auto has_the_same = [&](const Graph& region) { return FindCaches(region) == caches; };
  if (caches.empty() || !std::ranges::all_of(model.regions, has_the_same)) return model;

  model.caches = caches;
  SortIntoKinds(model);
  int64_t longest = 1;
  bool takes_starts = false;
  for (const Graph& region : model.regions) {
    for (const Cache& cache : caches) {
      const TensorId present = region.outputs[cache.output].tensor;
      longest = std::clamp(region.type(present).shape[cache.axis].most(), longest, kAnySize.most);
      takes_starts |= region.producer(present)->inputs.size() > 2;
    }
  }
  const Size capacity = model.AddAxis({"capacity", {{0, longest}}, OpenAxis::kCapacity});
  const Size append_only = takes_starts ? model.AddAxis({"append_only", {{0, 1}}, OpenAxis::kAppendOnly}) : 0;
  return model.Transformed([&](const Graph& region) { return WithBuffers(region, caches, capacity, append_only); });
}

}  // namespace passes

bool IsDecoder(const Graph& imported) {
  return std::ranges::any_of(imported.nodes, [&](const Node& node) {
    if (!node.As<op::MatMul>()) return false;
    const Node* maker = imported.producer(passes::BeforeMovesAndRounding(imported, node.inputs[1]));
    return passes::AsAppend(imported, maker) && passes::AmongPorts(imported.inputs, maker->inputs[0]) >= 0;
  });
}

}  // namespace hone
