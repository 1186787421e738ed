// A group of nodes becomes one node in the place of its last member. So it takes members only until some other node
// reads one of its results.
#include <map>

#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone::passes {
namespace {

// Shorter rows leave vectors partly empty, where a Map alone fills them from several rows. Longer ones outgrow the
// cache.
constexpr int64_t kShortestRow = 16;
constexpr int64_t kLongestRow = 1 << 16;
constexpr size_t kMostSteps = 16;
constexpr size_t kMostOperands = 12;
constexpr int kNoGroup = -1;

struct Group {
  SizeList shape;  // Of the values that have a whole row.
  std::vector<const Node*> members;
  bool is_open = true;
};

SizeList OnePerRow(SizeList shape) {
  shape.back() = 1;
  return shape;
}

bool ReducesRows(const Graph& graph, const Node& node) {
  const auto* reduce = node.As<op::Reduce>();
  return reduce != nullptr && !reduce->is_wide && reduce->first_axis == graph.type(node.inputs[0]).rank() - 1;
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
    for (const Node& node : graph_.nodes) {
      if (IsOneOf<op::LoopStart, op::LoopEnd, op::DefineSize>(node.op)) {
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
    return shape == groups_[number].shape || (node.As<op::Map>() && shape == OnePerRow(groups_[number].shape));
  }

  int GroupFor(const Node& node) {
    for (const TensorId input : node.inputs) {
      if (Takes(maker_[input], node)) return maker_[input];
    }
    if (Takes(reducer_[node.inputs[0]], node) && node.As<op::Reduce>()) return reducer_[node.inputs[0]];
    const SizeList& shape = ShapeOfWork(graph_, node);
    if (shape.empty() || shape.back().most() < kShortestRow || shape.back().least() > kLongestRow ||
        Product(shape) == 0)
      return kNoGroup;
    groups_.push_back({shape});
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
};

std::optional<Fused> Fuse(const Group& group, const std::vector<int>& uses) {
  const auto reducer = std::ranges::find_if(group.members, [](const Node* node) { return node->As<op::Reduce>(); });
  if (group.members.size() < 2 || reducer == group.members.end()) return std::nullopt;
  Fused fused = {.origin = (*reducer)->origin};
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
  for (const Group& group : Grouper(graph).Run()) {
    if (std::optional<Fused> fused = Fuse(group, uses)) by_last_member[group.members.back()] = *std::move(fused);
  }
  Rewriter rewriter(graph);
  GraphBuilder& b = rewriter.builder();
  return rewriter.Run([&](const Node& node, const TensorIds&) -> std::optional<TensorId> {
    const auto found = by_last_member.find(&node);
    if (found == by_last_member.end()) return std::nullopt;
    const Fused& fused = found->second;
    TensorIds inputs;
    for (const TensorId input : fused.inputs) inputs.push_back(rewriter.Translate(input));
    b.set_origin(fused.origin);
    const TensorIds outputs = b.AddWithOutputs(fused.rows, inputs, fused.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) rewriter.Replace(fused.outputs[i], outputs[i]);
    return outputs.back();
  });
}

}  // namespace hone::passes
