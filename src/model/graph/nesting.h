// Which nodes of a graph lie in which body, and when each requirement is checked.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "src/model/graph/graph.h"

namespace hone {

// The numbers of the symbols that get their values from this node, in order.
std::vector<int> SymbolsDefinedBy(const Node& node);

class Nesting {
 public:
  // The graph must outlive it, and stay as it is.
  explicit Nesting(const Graph& graph);

  // In order, and without those of the bodies inside it.
  const std::vector<const Node*>& NodesIn(int body) const { return nodes_.at(body); }
  // The node that runs it. Null for the graph itself.
  const Node* OwnerOf(int body) const { return body == 0 ? nullptr : owners_.at(body); }
  bool IsInLoop(int body) const;

  // A requirement is checked as soon as its body runs and its symbols have their values.
  std::vector<const Requirement*> DueOnEntering(int body) const;
  std::vector<const Requirement*> DueAfter(const Node& node) const;

 private:
  static constexpr int kEntry = -1;
  std::map<int, std::vector<const Node*>> nodes_;
  std::map<int, const Node*> owners_;
  std::multimap<std::pair<int, int>, const Requirement*> due_;  // By the body, and the symbol or kEntry.
};

// For each node, how often one run of the model at the usual sizes runs it. Both of two branches count.
std::vector<int64_t> CountTurns(const Graph& graph);

// Whether a loop takes a turn for each entry along an input's first axis, which is open. That is then no batch, but the
// steps of a recurrent layer.
bool LoopsAlongFirstAxis(const Graph& graph);

// The same graph, with an op::Observe for each of these tensors, whose label is the tensor.
Graph WithObservers(Graph graph, const TensorIds& tensors);

}  // namespace hone
