#include "src/model/graph/nesting.h"

#include <algorithm>
#include <set>

#include "src/model/graph/junctions.h"

namespace hone {

std::vector<int> SymbolsDefinedBy(const Node& node) {
  if (const auto* define = node.As<op::DefineSize>()) return {define->symbol};
  std::vector<int> numbers;
  if (const op::Junction* junction = JunctionOf(node.op))
    std::ranges::transform(junction->defines, std::back_inserter(numbers), &Size::last_symbol);
  return numbers;
}

Nesting::Nesting(const Graph& graph) : nodes_{{0, {}}} {
  std::map<int, int> body_of_symbol;
  for (const Node& node : graph.nodes) {
    nodes_[node.body].push_back(&node);
    for (const int symbol : SymbolsDefinedBy(node)) body_of_symbol[symbol] = node.body;
    for (const Body& body : node.bodies) {
      nodes_.try_emplace(body.number);
      owners_[body.number] = &node;
    }
  }
  for (const Requirement& requirement : graph.sizes.requirements) {
    const auto last = body_of_symbol.find(requirement.comparison.surplus.last_symbol());
    const bool must_wait = last != body_of_symbol.end() && last->second == requirement.body;
    due_.emplace(std::pair(requirement.body, must_wait ? last->first : kEntry), &requirement);
  }
}

bool Nesting::IsInLoop(int body) const {
  const Node* owner = OwnerOf(body);
  return owner != nullptr && (owner->As<op::Loop>() != nullptr || IsInLoop(owner->body));
}

std::vector<const Requirement*> Nesting::DueOnEntering(int body) const {
  std::vector<const Requirement*> due;
  for (auto [entry, end] = due_.equal_range({body, kEntry}); entry != end; ++entry) due.push_back(entry->second);
  return due;
}

std::vector<const Requirement*> Nesting::DueAfter(const Node& node) const {
  std::vector<const Requirement*> due;
  for (const int symbol : SymbolsDefinedBy(node)) {
    for (auto [entry, end] = due_.equal_range({node.body, symbol}); entry != end; ++entry) due.push_back(entry->second);
  }
  return due;
}

std::vector<int64_t> CountTurns(const Graph& graph) {
  constexpr int64_t kMostCounted = 1 << 16;  // Each use of a task is listed.
  Substitution usually = SubstitutingValues(graph.sizes.usual);
  std::map<int, int64_t> of_body = {{0, 1}};
  std::vector<int64_t> turns(graph.nodes.size());
  // Backwards, since a node follows those of its bodies.
  for (int64_t place = std::ssize(turns) - 1; place >= 0; --place) {
    const Node& node = graph.nodes[place];
    turns[place] = of_body.at(node.body);
    int64_t own = 1;
    if (const auto* loop = node.As<op::Loop>()) {
      own = std::clamp<int64_t>(usually(loop->turns).known_value(), 1,
                                loop->is_open_ended() ? op::Loop::kUsualTurns : kMostCounted);
    }
    for (const Body& body : node.bodies) of_body[body.number] = std::min(turns[place] * own, kMostCounted);
  }
  return turns;
}

bool LoopsAlongFirstAxis(const Graph& graph) {
  SymbolSet first_axes;
  for (const Port& input : graph.inputs) {
    if (graph.type(input.tensor).rank() > 0) first_axes |= graph.type(input.tensor).shape[0].symbols();
  }
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.As<op::Loop>() && (node.As<op::Loop>()->turns.symbols() & first_axes).any();
  });
}

Graph WithObservers(Graph graph, const TensorIds& tensors) {
  const std::set<TensorId> wanted(tensors.begin(), tensors.end());
  std::vector<Node> nodes;
  const auto append = [&](Node node) {
    for (const TensorId output : node.outputs) graph.tensors[output].producer = static_cast<int>(nodes.size());
    nodes.push_back(std::move(node));
  };
  const auto observe = [&](const TensorIds& candidates, int origin) {
    for (const TensorId id : candidates) {
      if (!wanted.contains(id)) continue;
      const Tensor shown = {.type = graph.type(id), .body = graph.tensors[id].body};
      graph.tensors.push_back(shown);
      append({op::Observe{id}, {id}, {static_cast<TensorId>(graph.tensors.size() - 1)}, origin, shown.body});
    }
  };
  for (const Port& input : graph.inputs) observe({input.tensor}, /*origin=*/0);
  for (const Node& node : graph.nodes) {
    for (const Body& body : node.bodies) observe(body.parameters, node.origin);
    append(node);
    observe(node.outputs, node.origin);
  }
  graph.nodes = std::move(nodes);
  return graph;
}

}  // namespace hone
