#include <map>
#include <set>

#include "src/model/graph/nesting.h"
#include "src/model/passes/passes.h"

namespace hone::passes {
namespace {

constexpr int kNoBranch = -1;

bool CanWait(const Graph& graph, const Node& node) {
  const auto follows_data = [&](TensorId id) { return graph.type(id).shape.depends_on_data(); };
  return node.bodies.empty() &&
         !IsOneOf<op::Opaque, op::ReadState, op::WriteState, op::DefineSize, op::Observe, op::Noise>(node.op) &&
         std::ranges::none_of(node.inputs, follows_data) && std::ranges::none_of(node.outputs, follows_data);
}

// The branch just inside `outer` that holds `body`.
int BranchAround(const Nesting& nesting, int body, int outer) {
  for (const Node* owner = nesting.OwnerOf(body); owner != nullptr && body != outer; owner = nesting.OwnerOf(body)) {
    if (owner->body == outer) return owner->As<op::If>() ? body : kNoBranch;
    body = owner->body;
  }
  return kNoBranch;
}

void ListNodesOf(int body, std::map<int, std::vector<Node>>& nodes_in, Graph& graph) {
  for (Node& node : nodes_in[body]) {
    for (const Body& inner : node.bodies) ListNodesOf(inner.number, nodes_in, graph);
    for (const TensorId output : node.outputs) {
      graph.tensors[output].body = body;
      graph.tensors[output].producer = static_cast<int>(graph.nodes.size());
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

Graph SinkIntoBranches(Graph graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return node.As<op::If>() != nullptr; })) return graph;
  const Nesting nesting(graph);
  std::vector<std::vector<int>> read_in(graph.tensors.size());  // The bodies that read each tensor.
  for (const Port& output : graph.outputs) {
    if (output.tensor >= 0) read_in[output.tensor].push_back(0);
  }
  // Backwards, so that a node follows its readers.
  std::vector<Node> nodes = graph.nodes;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    std::set<int> branches;
    for (const TensorId output : node->outputs) {
      for (const int body : read_in[output]) branches.insert(BranchAround(nesting, body, node->body));
    }
    if (branches.size() == 1 && !branches.contains(kNoBranch) && CanWait(graph, *node)) node->body = *branches.begin();
    for (const TensorId input : node->inputs) read_in[input].push_back(node->body);
  }

  std::map<int, std::vector<Node>> nodes_in;
  for (Node& node : nodes) nodes_in[node.body].push_back(std::move(node));
  graph.nodes.clear();
  ListNodesOf(/*body=*/0, nodes_in, graph);
  return graph;
}

}  // namespace hone::passes
