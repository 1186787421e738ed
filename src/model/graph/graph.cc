#include "src/model/graph/graph.h"

#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "src/base/text.h"
#include "src/model/graph/nesting.h"

namespace hone {

std::string Origin::Describe() const { return absl::StrCat("node '", name, "' (", type, ")"); }

std::vector<TensorType> Graph::types(const TensorIds& ids) const {
  std::vector<TensorType> result;
  result.reserve(ids.size());
  for (const TensorId id : ids) result.push_back(type(id));
  return result;
}

std::vector<int> CountUses(const Graph& graph) {
  std::vector<int> uses(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    for (const TensorId input : node.inputs) {
      const Tensor& tensor = graph.tensors[input];
      uses[input] += tensor.body != node.body && node.bodies.empty() && !tensor.constant ? 2 : 1;
    }
  }
  for (const Port& output : graph.outputs) {
    if (output.tensor >= 0) ++uses[output.tensor];
  }
  return uses;
}

void RemoveDeadNodes(Graph& graph) {
  std::vector<bool> live(graph.tensors.size());
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) {
      if (port.tensor >= 0) live[port.tensor] = true;
    }
  }
  std::vector<Node> nodes;
  nodes.reserve(graph.nodes.size());
  std::set<int> live_bodies = {0};
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool stays = IsOneOf<op::Opaque, op::WriteState, op::Observe>(node->op) || !SymbolsDefinedBy(*node).empty();
    if (!live_bodies.contains(node->body)) continue;
    if (!stays && std::ranges::none_of(node->outputs, [&](TensorId id) { return live[id]; })) continue;
    for (const TensorId id : node->inputs) live[id] = true;
    for (const TensorId id : node->outputs) live[id] = true;
    for (const Body& body : node->bodies) {
      live_bodies.insert(body.number);
      for (const TensorId id : body.parameters) live[id] = true;
    }
    nodes.push_back(std::move(*node));
  }
  std::erase_if(graph.sizes.requirements, [&](const Requirement& each) { return !live_bodies.contains(each.body); });
  std::ranges::reverse(nodes);

  std::vector<Tensor> tensors;
  tensors.reserve(graph.tensors.size());
  TensorIds renumbered(live.size(), -1);
  for (size_t id = 0; id < live.size(); ++id) {
    if (!live[id]) continue;
    renumbered[id] = static_cast<TensorId>(tensors.size());
    tensors.push_back(std::move(graph.tensors[id]));
  }
  for (int index = 0; index < std::ssize(nodes); ++index) {
    for (TensorId& id : nodes[index].inputs) id = renumbered[id];
    for (Body& body : nodes[index].bodies) {
      for (TensorId& id : body.parameters) id = renumbered[id];
    }
    for (TensorId& id : nodes[index].outputs) {
      id = renumbered[id];
      tensors[id].producer = index;
    }
  }
  for (std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) {
      if (port.tensor >= 0) port.tensor = renumbered[port.tensor];
    }
  }
  graph.nodes = std::move(nodes);
  graph.tensors = std::move(tensors);
}

int64_t StateBytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    const auto* read = node.As<op::ReadState>();
    const auto* write = node.As<op::WriteState>();
    if (read == nullptr && write == nullptr) continue;
    bytes = std::max(
        bytes, (read != nullptr ? read->offset : write->offset) + graph.type(node.inputs[0]).bytes().known_value());
  }
  return bytes;
}

std::string Finding::FirstNodes() const {
  constexpr size_t kShown = 3;
  const size_t shown = std::min(nodes.size(), kShown);
  return absl::StrCat("'", absl::StrJoin(nodes.begin(), nodes.begin() + static_cast<int64_t>(shown), "', '"), "'",
                      nodes.size() > shown ? absl::StrCat(" and ", nodes.size() - shown, " more") : "");
}

std::vector<Finding> GroupFindings(const Graph& graph, std::string Origin::* reason) {
  std::vector<Finding> findings;
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (const Origin& origin : graph.origins) {
    if ((origin.*reason).empty()) continue;
    const auto [place, is_new] = places.try_emplace({origin.type, origin.*reason}, findings.size());
    if (is_new) findings.push_back({origin.type, origin.*reason});
    findings[place->second].nodes.push_back(origin.name);
  }
  return findings;
}

absl::Status CheckAllSupported(const Graph& graph) {
  std::vector<std::string> lines;
  int64_t nodes = 0;
  for (const Finding& finding : GroupFindings(graph, &Origin::unsupported)) {
    lines.push_back(absl::StrCat(finding.nodes.size() == 1 ? "  node " : "  nodes ", finding.FirstNodes(), " (",
                                 finding.type, "): ", finding.reason));
    nodes += std::ssize(finding.nodes);
  }
  if (lines.empty()) return absl::OkStatus();
  return Unsupported("hone cannot run ", Count(nodes, "node"), " of this model:\n", absl::StrJoin(lines, "\n"),
                     "\nExport the model without them, or cut it there and do that part in your own code. ",
                     "docs/operators.md lists what is supported. ",
                     "For an ONNX file, onnxruntime can run them, with hone as its provider; see docs/provider.md.");
}

std::string ToString(const Graph& graph) {
  const auto name = [&](std::string* out, TensorId id) {
    absl::StrAppend(out, graph.constant(id) ? absl::StrCat("<", ToString(graph.type(id)), ">") : absl::StrCat("%", id));
  };
  std::string text;
  for (const Port& input : graph.inputs) {
    absl::StrAppend(&text, "%", input.tensor, " = input '", input.name, "' : ", ToString(graph.type(input.tensor)),
                    "\n");
  }
  const Nesting nesting(graph);
  const std::function<void(int, const std::string&)> print = [&](int body, const std::string& indent) {
    for (const Node* node : nesting.NodesIn(body)) {
      for (const Body& inner : node->bodies) {
        absl::StrAppend(&text, indent, "body(", absl::StrJoin(inner.parameters, ", ", name), "):\n");
        print(inner.number, indent + "  ");
      }
      absl::StrAppend(&text, indent, absl::StrJoin(node->outputs, ", ", name), " = ", Name(node->op), "(",
                      absl::StrJoin(node->inputs, ", ", name), ")",
                      node->outputs.empty() ? "" : " : " + ToString(graph.type(node->outputs[0])), "  # ",
                      graph.origins[node->origin].name, "\n");
    }
  };
  print(/*body=*/0, "");
  for (const Port& output : graph.outputs)
    absl::StrAppend(&text, "output '", output.name, "' = %", output.tensor, "\n");
  return text;
}

}  // namespace hone
