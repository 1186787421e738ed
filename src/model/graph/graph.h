// A model as a list of nodes in topological order. Nothing here knows the file format.
//
// A branch or a loop is a node with bodies. Their nodes are in the same list, just before it, and their results are
// among its inputs. So one walk meets every node, and every tensor before its readers:
//
//   node                          body
//   c = map(x)                    0
//     a = conv(x, w)              1      A body reads the tensors around it as they are. Its own are read only
//     b = conv(x, v)              2      inside it, and as its results.
//   y = branch(c, a, b)           0      runs body 1 or body 2
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/model/graph/open_sizes.h"
#include "src/model/graph/ops.h"

namespace hone {

using TensorId = int;
using TensorIds = std::vector<TensorId>;

struct Tensor {
  TensorType type;
  std::optional<Array> constant;
  int producer = -1;  // An index into Graph::nodes; -1 for inputs, parameters and constants.
  int body = 0;       // The number of the one that it is made in.
};

// A node of the user's file. One may become several nodes, and several may become one.
struct Origin {
  std::string name;
  std::string type;
  std::string unsupported;     // Why hone cannot run it, if it cannot.
  std::string float_reason;    // Why it computes in float32, if it does.
  std::string untuned_reason;  // Why it is no task, if it is an integer product that is none.

  // "node 'conv1' (Conv)".
  std::string Describe() const;
};

struct Body {
  int number = 0;  // No two have the same, and passes keep it. The graph itself is 0.
  TensorIds parameters;
};

struct Node {
  Op op;
  TensorIds inputs;
  TensorIds outputs;
  int origin = 0;            // An index into Graph::origins.
  int body = 0;              // The number of the one that it lies in.
  std::vector<Body> bodies;  // Those that it runs.

  template <typename Kind>
  const Kind* As() const {
    return std::get_if<Kind>(&op);
  }
};

// An input or output of the model.
struct Port {
  std::string name;
  TensorId tensor = -1;  // -1 for an output whose shape an unsupported node hides.
  std::optional<Quantization> quantization;
  // For each axis of an input, the number of the open axis that it is, or -1. Empty is -1 for all.
  IntList open_axes;
  std::string alias;  // Another name that users may give it, or nothing.
};

struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;
  std::vector<Origin> origins;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  int64_t folding_growth = 0;  // Elements that folding constants has added, in all passes so far.
  OpenSizes sizes;

  const TensorType& type(TensorId id) const { return tensors[id].type; }
  // Null unless the tensor is a constant.
  const Array* constant(TensorId id) const { return tensors[id].constant ? &*tensors[id].constant : nullptr; }
  const Node* producer(TensorId id) const { return tensors[id].producer < 0 ? nullptr : &nodes[tensors[id].producer]; }
  std::vector<TensorType> types(const TensorIds& ids) const;
};

// For each tensor, how many node inputs and model outputs read it. A read from inside a body counts twice, since it may
// happen again, so no pass takes it for the only one.
std::vector<int> CountUses(const Graph& graph);

// Drops nodes and tensors that no output depends on. Opaque nodes, observers, writes of the state and
// definitions of sizes stay, unless their body goes.
void RemoveDeadNodes(Graph& graph);

// These rewrite every size in them. A graph's requirements stay as they are.
SizeList Substituted(SizeList list, Substitution& substitute);
Op Substituted(Op op, Substitution& substitute);
void SubstituteSizes(Graph& graph, Substitution& substitute);

// Fails with the node, the cause and the values, unless the requirements on the open axes hold.
absl::Status CheckRequirements(const Graph& graph, const IntList& values);
// What a failed requirement is reported with. `value_of` gives the text for a symbol's value, by its number.
std::string DescribeUnmet(const Graph& graph, const Requirement& requirement,
                          const std::function<std::string(int)>& value_of);

// Of what the model keeps between runs.
int64_t StateBytes(const Graph& graph);

// The nodes of one type that share a reason, such as &Origin::unsupported.
struct Finding {
  std::string type;
  std::string reason;
  std::vector<std::string> nodes;

  // "'a', 'b', 'c' and 9 more".
  std::string FirstNodes() const;
};
// In order of their first nodes.
std::vector<Finding> GroupFindings(const Graph& graph, std::string Origin::* reason);

// Fails with one message that lists every kind of unsupported node.
absl::Status CheckAllSupported(const Graph& graph);

// One line for each node.
std::string ToString(const Graph& graph);

}  // namespace hone
