#include "src/quantize/rounding/channel_links.h"

#include <cmath>

#include "src/quantize/disjoint_sets.h"
#include "src/quantize/rounding/statistics.h"

namespace hone::quantize {
namespace {

// Whether dividing a channel of an input by a factor divides that channel of the result by it, and no other. A clamp's
// upper bound is left to equalization.h.
bool KeepsChannels(const Node& node, int64_t last_axis) {
  if (const auto* clamp = node.As<op::Clamp>()) return (clamp->min == 0 || std::isinf(clamp->min)) && clamp->max > 0;
  if (const auto* reduce = node.As<op::Reduce>()) return reduce->end_axis <= last_axis;
  if (const auto* transpose = node.As<op::Transpose>()) return transpose->permutation.back() == last_axis;
  if (const auto* pad = node.As<op::Pad>()) return pad->before.back() == 0 && pad->after.back() == 0;
  if (const auto* slice = node.As<op::Slice>()) return slice->steps.back() == 1 && slice->starts.back().known();
  if (const auto* gather = node.As<op::Gather>()) return gather->axis < last_axis;
  return IsOneOf<op::Map, op::Pool, op::Resize, op::Reshape, op::Concat>(node.op);
}

class ChannelLinker {
 public:
  explicit ChannelLinker(const Graph& graph) : graph_(graph), tensors_(graph.tensors.size()) {}

  void AddAlone(TensorId id) { FirstChannel(id); }

  void AddNode(const Node& node, const TensorIds& integer_inputs) {
    const TensorId result = node.outputs[0];
    const auto* concat = node.As<op::Concat>();
    const bool side_by_side = concat != nullptr && concat->axis == graph_.type(result).rank() - 1;
    int64_t offset = 0;
    for (const TensorId input : integer_inputs) {
      tensors_.Join(input, result);
      const bool has_channels = Width(input) > 1 && Width(result) > 1;
      const bool may_differ = side_by_side || node.As<op::Slice>();
      if (!has_channels || !KeepsChannels(node, graph_.type(input).rank() - 1) ||
          (!may_differ && Width(input) != Width(result))) {
        mixed_up_.push_back(input);
      } else if (const auto* slice = node.As<op::Slice>()) {
        Link(result, input, slice->starts.back().known_value());
      } else {
        Link(input, result, offset);
      }
      if (side_by_side) offset += Width(input);
    }
  }

  std::vector<LinkedChannels> Finish() {
    std::map<int, LinkedChannels> by_leader;
    std::map<int, int64_t> number_of_leader;
    for (const auto& [id, first] : first_channels_) {
      LinkedChannels& linked = by_leader[tensors_.LeaderOf(id)];
      for (int channel = first; channel < first + Width(id); ++channel) {
        const auto [entry, is_new] = number_of_leader.emplace(channels_.LeaderOf(channel), linked.count);
        linked.numbers[id].push_back(entry->second);
        if (is_new) ++linked.count;
      }
    }
    for (const TensorId id : mixed_up_) by_leader.erase(tensors_.LeaderOf(id));
    std::vector<LinkedChannels> all;
    all.reserve(by_leader.size());
    for (auto& [leader, linked] : by_leader) all.push_back(std::move(linked));
    return all;
  }

 private:
  int64_t Width(TensorId id) const { return ChannelsOf(graph_.type(id)); }

  int FirstChannel(TensorId id) {
    if (!first_channels_.contains(id)) first_channels_[id] = channels_.Grow(Width(id));
    return first_channels_.at(id);
  }

  // The channels of `part` are those of `whole` from `offset` on.
  void Link(TensorId part, TensorId whole, int64_t offset) {
    HONE_CHECK(offset + Width(part) <= Width(whole));
    const int own = FirstChannel(part);
    const int other = FirstChannel(whole) + static_cast<int>(offset);
    for (int channel = 0; channel < Width(part); ++channel) channels_.Join(own + channel, other + channel);
  }

  const Graph& graph_;
  DisjointSets tensors_;
  DisjointSets channels_;
  std::map<TensorId, int> first_channels_;
  TensorIds mixed_up_;
};

}  // namespace

std::vector<LinkedChannels> LinkChannels(const Graph& graph, const QuantizationPlan& plan) {
  ChannelLinker linker(graph);
  for (const Node& node : graph.nodes) {
    TensorIds inputs = node.inputs;
    std::erase_if(inputs, [&](TensorId id) { return !plan.ReadsIntegers(node, id); });
    if (inputs.empty()) continue;
    const bool keeps_factors = !node.As<op::Conv>() && !plan.changing_factors.contains(&node);
    keeps_factors ? linker.AddNode(node, inputs) : linker.AddAlone(inputs[0]);
  }
  return linker.Finish();
}

}  // namespace hone::quantize
