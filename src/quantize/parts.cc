#include "src/quantize/parts.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "src/base/text.h"
#include "src/model/builder/deep_sums.h"

namespace hone::quantize {
namespace {

absl::StatusOr<std::set<int>> KeptOrigins(const Graph& graph, const Parts& parts,
                                          const std::vector<std::string>& names) {
  std::vector<int> layers;
  for (const Node* layer : parts.layers) layers.push_back(layer->origin);
  if (layers.empty())
    return Invalid(
        "the model has no convolution or dense layer with constant weights, so there is nothing to quantize");
  std::set<int> kept;
  for (const std::string& name : names) {
    bool found = false;
    for (const Node& node : graph.nodes) {
      if (graph.origins[node.origin].name != name) continue;
      kept.insert(node.origin);
      found = true;
    }
    if (found) continue;
    int64_t number = 0;
    if (!absl::SimpleAtoi(name, &number) || number < -std::ssize(layers) || number >= std::ssize(layers)) {
      return Invalid("--keep-float '", Printable(name),
                     "' is neither a node that is left after folding, nor a layer's number from 0 to ",
                     layers.size() - 1, ". The report lists the layers; the first is '",
                     graph.origins[layers.front()].name, "'");
    }
    kept.insert(layers[number < 0 ? number + std::ssize(layers) : number]);
  }
  if (std::ranges::all_of(layers, [&](int origin) { return kept.contains(origin); }))
    return Invalid("--keep-float leaves no layer to quantize");
  return kept;
}

std::vector<const Node*> FindTables(const Graph& graph, const std::map<int, const char*>& kept) {
  // Smaller tables save little, and are more likely to hold numbers that must stay exact, such as anchors.
  constexpr int64_t kShortestRow = 16;
  constexpr int64_t kFewestElements = 1 << 14;
  std::vector<const Node*> tables;
  for (const Node& node : graph.nodes) {
    const auto* gather = node.As<op::Gather>();
    const Array* table = gather != nullptr && gather->axis == 0 ? graph.constant(node.inputs[0]) : nullptr;
    if (table == nullptr || kept.contains(node.origin) || !IsFloat(table->dtype()) || table->shape().size() != 2)
      continue;
    if (table->shape()[1] >= kShortestRow && table->size() >= kFewestElements &&
        std::ranges::all_of(table->As<float>(), [](float value) { return std::isfinite(value); }))
      tables.push_back(&node);
  }
  return tables;
}

// Attention is a product of two activations whose left side comes from another, with no layer between them.
std::vector<std::array<const Node*, 2>> FindAttention(const Graph& graph, const Parts& parts) {
  const auto can_be_integer = [&](const Node& node) {
    const TensorType& left = graph.type(node.inputs[0]);
    return IsFloat(left.dtype) && left.shape.back().least() <= passes::kSafeDepth &&
           graph.constant(node.inputs[0]) == nullptr && graph.constant(node.inputs[1]) == nullptr &&
           !parts.kept.contains(node.origin);
  };
  std::vector<std::array<const Node*, 2>> pairs;
  std::vector<const Node*> scores_behind(graph.tensors.size());
  std::set<const Node*> paired;
  for (const Node& node : graph.nodes) {
    if (node.As<op::Conv>() || node.outputs.empty()) continue;
    const Node*& scores = scores_behind[node.outputs[0]];
    if (!node.As<op::MatMul>()) {
      for (const TensorId input : node.inputs) scores = std::max(scores, scores_behind[input], std::less<>());
    } else if (can_be_integer(node)) {
      const Node* first = scores_behind[node.inputs[0]];
      const bool ends_attention = first != nullptr && paired.insert(first).second;
      if (ends_attention) pairs.push_back({first, &node});
      scores = ends_attention ? nullptr : &node;
    }
  }
  return pairs;
}

}  // namespace

bool IsLayer(const Graph& graph, const Node& node) {
  return node.As<op::Conv>() && IsFloat(graph.type(node.inputs[0]).dtype) &&
         graph.constant(node.inputs[1]) != nullptr && graph.constant(node.inputs[2]) != nullptr;
}

absl::StatusOr<Parts> FindParts(const Graph& graph, const std::vector<std::string>& keep_float) {
  Parts parts;
  const std::vector<int> uses = CountUses(graph);
  std::map<TensorId, TensorId> clamped;
  for (const Node& node : graph.nodes) {
    if (node.As<op::Clamp>() && uses[node.inputs[0]] == 1) clamped[node.inputs[0]] = node.outputs[0];
  }
  for (const Node& node : graph.nodes) {
    if (!IsLayer(graph, node)) continue;
    parts.layers.push_back(&node);
    parts.results.push_back(clamped.contains(node.outputs[0]) ? clamped.at(node.outputs[0]) : node.outputs[0]);
  }
  HONE_ASSIGN_OR_RETURN(const std::set<int> named, KeptOrigins(graph, parts, keep_float));
  for (const int origin : named) parts.kept[origin] = "--keep-float names it";
  parts.attention = FindAttention(graph, parts);
  parts.tables = FindTables(graph, parts.kept);
  return parts;
}

absl::Status KeepUnreachedBodies(const Graph& graph, const std::set<int>& bodies, Parts& parts) {
  for (const Node& node : graph.nodes) {
    if (bodies.contains(node.body)) parts.kept.emplace(node.origin, "no sample runs its branch or its loop");
  }
  parts.attention = FindAttention(graph, parts);
  if (!std::ranges::all_of(parts.layers, [&](const Node* layer) { return parts.kept.contains(layer->origin); }))
    return absl::OkStatus();
  return Invalid("no sample runs the branches or loops that hold the model's layers. Give samples that do");
}

const char* WhyNotDynamic(const Graph& graph, const Node& layer) {
  if (!layer.As<op::Conv>()->dense) return "this method is for dense layers";
  return graph.type(layer.inputs[0]).shape.back().most() > passes::kSafeDepth ? "its sums could exceed int32" : nullptr;
}

int64_t Usually(const Graph& graph, const Size& size) {
  Substitution usual = SubstitutingValues(graph.sizes.usual);
  return usual(size).known_value();
}

}  // namespace hone::quantize
