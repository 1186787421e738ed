#include "src/quantize/search/units.h"

#include <algorithm>

#include "src/model/builder/simplify.h"
#include "src/quantize/search/simulator.h"

namespace hone::quantize {
namespace {

// What cannot be faster than both float and int8, or more exact than int8, is not worth its timing.
bool CouldServe(const Graph& graph, const Node& layer, Precision precision) {
  // The two halves of each 16-bit input are split and joined in passes of their own, which few multiplies do not repay.
  constexpr int64_t kShallowestWide = 64;
  // Four bits are multiplied in float32, so they gain only where the time goes to fetching the weights.
  constexpr int64_t kMostFourBitRows = 8;
  constexpr int64_t kFewestFourBitWeights = 1 << 16;
  const Array& weights = *graph.constant(layer.inputs[1]);
  const SizeList& input = graph.type(layer.inputs[0]).shape;
  if (RoundsBlocks(precision)) return true;
  if (precision == Precision::kDynamic) return WhyNotDynamic(graph, layer) == nullptr;
  if (precision == Precision::kWide) return Product(weights.shape(), 1) >= kShallowestWide;
  return layer.As<op::Conv>()->dense && weights.size() >= kFewestFourBitWeights &&
         Simulator::CanSwapWeights(graph, layer) &&
         Usually(graph, Product(input, 0, std::ssize(input) - 1)) <= kMostFourBitRows;
}

std::vector<Unit> GroupNodes(const Parts& parts, const Mix& fullest) {
  std::vector<Unit> units;
  std::map<TensorId, size_t> reading;
  for (const Node* layer : parts.layers) {
    if (PrecisionIn(fullest, *layer) == Precision::kFloat) continue;
    const auto [entry, is_new] = reading.emplace(layer->inputs[0], units.size());
    if (is_new) units.push_back({.usual = fullest.at(layer)});
    units[entry->second].nodes.push_back(layer);
  }
  for (const auto& [first, second] : parts.attention) {
    if (PrecisionIn(fullest, *first) == Precision::kStatic) units.push_back({{first, second}});
  }
  std::ranges::sort(units, {}, [](const Unit& unit) { return unit.nodes.front(); });
  return units;
}

std::vector<size_t> FindOwners(const Graph& graph, const std::vector<Unit>& units) {
  std::map<const Node*, size_t> members;
  for (size_t i = 0; i < units.size(); ++i) {
    for (const Node* node : units[i].nodes) members[node] = i;
  }
  std::vector<size_t> owners;
  for (const Node& node : graph.nodes) {
    size_t last = 0;
    for (const TensorId input : node.inputs) {
      if (const int producer = graph.tensors[input].producer; producer >= 0) last = std::max(last, owners[producer]);
    }
    owners.push_back(members.contains(&node) ? members.at(&node) : last);
  }
  return owners;
}

// A source is rounded for each unit that reads its values. One that only sums and pools read is rounded because the
// unit before it is static.
void AssignRoundings(const Graph& graph, const QuantizationPlan& plan, Units& units) {
  std::map<TensorId, std::set<size_t>> readers;
  for (size_t i = 0; i < units.all.size(); ++i) {
    for (const Node* node : units.all[i].nodes) {
      for (const TensorId input : node->inputs) readers[input].insert(i);
    }
  }
  // Values reach a unit through the nodes that only pick them, whose results are no sources.
  std::set<TensorId> sources;
  for (const ScaleGroup& group : plan.groups) sources.insert(group.sources.begin(), group.sources.end());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const TensorId result = node->outputs[0];
    if (!OnlyPicksValues(node->op) || !plan.made_as_integers.contains(result)) continue;
    for (const TensorId input : node->inputs) readers[input].insert(readers[result].begin(), readers[result].end());
  }
  for (const TensorId source : sources) {
    const int producer = graph.tensors[source].producer;
    if (readers[source].empty()) readers[source] = {producer < 0 ? 0 : units.owners[producer]};
    for (const size_t unit : readers[source]) units.all[unit].roundings.push_back(source);
  }
}

}  // namespace

Units FindUnits(const Graph& graph, const Parts& parts, const Mix& fullest, const QuantizationPlan& plan,
                const std::set<Precision>& others) {
  Units units = {GroupNodes(parts, fullest)};
  HONE_CHECK(!units.all.empty());
  units.owners = FindOwners(graph, units.all);
  AssignRoundings(graph, plan, units);
  for (Unit& unit : units.all) {
    unit.offers = {{unit.usual, {}}, {Precision::kFloat, {.harm = 0}}};
    for (const Precision precision : others) {
      const auto could_serve = [&](const Node* layer) { return CouldServe(graph, *layer, precision); };
      if (!unit.is_attention() && std::ranges::all_of(unit.nodes, could_serve)) unit.offers[precision] = {};
    }
  }
  return units;
}

Mix MixOf(const Parts& parts, const Units& units, const Choices& choices) {
  HONE_CHECK(choices.size() == units.all.size());
  Mix mix;
  for (size_t i = 0; i < choices.size(); ++i) {
    for (const Node* node : units.all[i].nodes) {
      if (choices[i] != Precision::kFloat) mix[node] = choices[i];
    }
  }
  if (mix.empty()) return mix;
  for (const Node* table : parts.tables) mix[table] = Precision::kStatic;
  return mix;
}

}  // namespace hone::quantize
