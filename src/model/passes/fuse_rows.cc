// A group of nodes becomes one node in the place of its last member. So it takes members only until some other node
// reads one of its results.
#include <map>

#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone::passes {
namespace {

// Shorter rows leave vectors partly empty, where a Map alone fills them from several rows. Longer ones would take
// too much scratch memory.
constexpr int64_t kShortestRow = 16;
constexpr int64_t kLongestRow = 1 << 20;
constexpr size_t kMostSteps = 16;
constexpr size_t kMostOperands = 12;
constexpr int kNoGroup = -1;

struct Group {
  SizeList shape;        // Of the values that have a whole row.
  int64_t row_axes = 1;  // The last so many make a row, as the height and the width do in an instance norm.
  std::vector<const Node*> members;
  bool is_open = true;
};

SizeList OnePerRow(const Group& group) {
  SizeList shape = group.shape;
  std::fill(shape.end() - group.row_axes, shape.end(), 1);
  return shape;
}

// The same tensor with a row as its last axis. Nothing if it repeats along a part of the row.
std::optional<SizeList> Flattened(SizeList shape, const Group& group) {
  if (group.row_axes == 1) return shape;
  shape.insert(shape.begin(), group.shape.size() - shape.size(), 1);
  const int64_t first = std::ssize(shape) - group.row_axes;
  const Size length = Product(shape, first);
  if (length != 1 && length != Product(group.shape, first)) return std::nullopt;
  shape.erase(shape.begin() + first, shape.end());
  shape.push_back(length);
  return shape;
}

bool ReducesRows(const Graph& graph, const Node& node) {
  const auto* reduce = node.As<op::Reduce>();
  return reduce != nullptr && !reduce->is_wide && reduce->first_axis < reduce->end_axis &&
         reduce->end_axis == graph.type(node.inputs[0]).rank();
}

int64_t RowAxesOf(const Node& node) {
  const auto* reduce = node.As<op::Reduce>();
  return reduce == nullptr ? 1 : reduce->end_axis - reduce->first_axis;
}

// What a Map writes, or what a Reduce reads.
const SizeList& ShapeOfWork(const Graph& graph, const Node& node) {
  return graph.type(node.As<op::Map>() ? node.outputs[0] : node.inputs[0]).shape;
}

class Grouper {
 public:
  explicit Grouper(const Graph& graph)
      : graph_(graph), maker_(graph.tensors.size(), kNoGroup), reducer_(graph.tensors.size(), kNoGroup) {}

  std::vector<Group> Run() {
    int body = 0;
    for (const Node& node : graph_.nodes) {
      if (std::exchange(body, node.body) != node.body || !node.bodies.empty() || node.As<op::DefineSize>()) {
        for (; first_open_ < groups_.size(); ++first_open_) groups_[first_open_].is_open = false;
      }
      const int own = node.As<op::Map>() || ReducesRows(graph_, node) ? GroupFor(node) : kNoGroup;
      for (const TensorId input : node.inputs) {
        if (maker_[input] != kNoGroup && maker_[input] != own) groups_[maker_[input]].is_open = false;
      }
      if (own == kNoGroup) continue;
      groups_[own].members.push_back(&node);
      maker_[node.outputs[0]] = own;
      if (node.As<op::Reduce>()) reducer_[node.inputs[0]] = own;
    }
    return std::move(groups_);
  }

 private:
  bool Takes(int number, const Node& node) const {
    if (number == kNoGroup || !groups_[number].is_open || groups_[number].members.size() == kMostSteps) return false;
    const SizeList& shape = ShapeOfWork(graph_, node);
    const Group& group = groups_[number];
    if (!node.As<op::Map>()) return shape == group.shape && RowAxesOf(node) == group.row_axes;
    const auto flattens = [&](TensorId input) { return Flattened(graph_.type(input).shape, group).has_value(); };
    return (shape == group.shape || shape == OnePerRow(group)) && std::ranges::all_of(node.inputs, flattens);
  }

  int GroupFor(const Node& node) {
    for (const TensorId input : node.inputs) {
      if (Takes(maker_[input], node)) return maker_[input];
    }
    if (Takes(reducer_[node.inputs[0]], node) && node.As<op::Reduce>()) return reducer_[node.inputs[0]];
    const SizeList& shape = ShapeOfWork(graph_, node);
    if (shape.empty() || Product(shape) == 0) return kNoGroup;
    const Size length = Product(shape, std::ssize(shape) - RowAxesOf(node));
    if (length.most() < kShortestRow || length.least() > kLongestRow) return kNoGroup;
    groups_.push_back({shape, RowAxesOf(node)});
    return static_cast<int>(groups_.size() - 1);
  }

  const Graph& graph_;
  std::vector<Group> groups_;
  size_t first_open_ = 0;
  // For each tensor, the group that makes it, and the last that reduces it.
  std::vector<int> maker_;
  std::vector<int> reducer_;
};

// The tensors are those of the old graph.
struct Fused {
  op::Rows rows;
  TensorIds inputs;
  TensorIds outputs;
  int origin = 0;
  const Group* group = nullptr;
};

std::optional<Fused> Fuse(const Group& group, const std::vector<int>& uses) {
  const auto reducer = std::ranges::find_if(group.members, [](const Node* node) { return node->As<op::Reduce>(); });
  if (group.members.size() < 2 || reducer == group.members.end()) return std::nullopt;
  Fused fused = {.origin = (*reducer)->origin, .group = &group};
  TensorIds made;
  std::map<TensorId, int> inner_uses;
  for (const Node* node : group.members) {
    for (const TensorId input : node->inputs) {
      if (inner_uses[input]++ == 0 && std::ranges::count(made, input) == 0) fused.inputs.push_back(input);
    }
    made.push_back(node->outputs[0]);
  }

  TensorIds values = fused.inputs;
  values.insert(values.end(), made.begin(), made.end());
  const auto number_of = [&](TensorId id) { return static_cast<int>(std::ranges::find(values, id) - values.begin()); };
  for (const Node* node : group.members) {
    op::Rows::Step& step = fused.rows.steps.emplace_back();
    if (const auto* reduce = node->As<op::Reduce>()) step.reduce = reduce->kind;
    if (const auto* map = node->As<op::Map>()) step.formula = map->formula;
    for (const TensorId input : node->inputs) step.inputs.push_back(number_of(input));
    if (uses[node->outputs[0]] == inner_uses[node->outputs[0]]) continue;
    fused.outputs.push_back(node->outputs[0]);
    fused.rows.outputs.push_back(number_of(node->outputs[0]));
  }
  return fused.inputs.size() + fused.outputs.size() <= kMostOperands ? std::optional(fused) : std::nullopt;
}

}  // namespace

absl::StatusOr<Graph> FuseRows(const Graph& graph) {
  const std::vector<int> uses = CountUses(graph);
  std::map<const Node*, Fused> by_last_member;
  const std::vector<Group> groups = Grouper(graph).Run();
  for (const Group& group : groups) {
    if (std::optional<Fused> fused = Fuse(group, uses)) by_last_member[group.members.back()] = *std::move(fused);
  }
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  return rewriter.Run([&](const Node& node, const TensorIds&) -> std::optional<TensorId> {
    const auto found = by_last_member.find(&node);
    if (found == by_last_member.end()) return std::nullopt;
    const Fused& fused = found->second;
    b.set_origin(fused.origin);
    TensorIds inputs;
    for (const TensorId input : fused.inputs)
      inputs.push_back(b.Reshape(rewriter.Translate(input), Flattened(graph.type(input).shape, *fused.group).value()));
    TensorIds outputs = b.AddWithOutputs(fused.rows, inputs, fused.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = b.Reshape(outputs[i], graph.type(fused.outputs[i]).shape);
      rewriter.Replace(fused.outputs[i], outputs[i]);
    }
    return outputs.back();
  });
}

}  // namespace hone::passes
