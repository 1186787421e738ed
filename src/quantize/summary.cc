#include "src/quantize/summary.h"

namespace hone::quantize {
namespace {

std::string ReasonWithoutSearch(const Graph& graph, const Parts& parts, const Node& node, Precision precision) {
  if (precision != Precision::kFloat) return "the flags ask for it";
  if (parts.kept.contains(node.origin)) return parts.kept.at(node.origin);
  const char* why_not = node.As<op::Conv>() ? WhyNotDynamic(graph, node) : nullptr;
  return why_not != nullptr ? why_not : "the flags leave it in float";
}

TradeOff TradeOffOf(const CurvePoint& point, const Parts& parts, const RoundingOptions& options) {
  TradeOff trade_off = {point.share_of_float_time, point.quality, point.is_chosen};
  for (const Node* layer : parts.layers) trade_off.layers.emplace_back(NameOf(PrecisionIn(point.mix, *layer), options));
  for (const auto& [first, second] : parts.attention)
    trade_off.attention.emplace_back(NameOf(PrecisionIn(point.mix, *first), options));
  return trade_off;
}

}  // namespace

void Summarize(const Graph& graph, const Parts& parts, const RoundingOptions& options, const Mix& mix,
               const SearchResult* search, QuantizedModel& result) {
  const auto summary_of = [&](const Node& node) {
    const Precision precision = PrecisionIn(mix, node);
    PartSummary summary = {graph.origins[node.origin], NameOf(precision, options),
                           ReasonWithoutSearch(graph, parts, node, precision)};
    summary.place = static_cast<int>(&node - graph.nodes.data());
    if (search == nullptr || !search->reasons.contains(&node)) return summary;
    summary.reason = search->reasons.at(&node).words;
    summary.share_of_noise = search->reasons.at(&node).share_of_noise;
    return summary;
  };
  for (const Node* layer : parts.layers) {
    const PartSummary& summary = result.layers.emplace_back(summary_of(*layer));
    if (PrecisionIn(mix, *layer) == Precision::kFloat) result.float_nodes.push_back({summary.origin, summary.reason});
  }
  for (const auto& [first, second] : parts.attention) result.attention.push_back(summary_of(*first));
  // Between such layers all is float, which is no news.
  if (!options.is_for_dense_layers()) {
    const std::vector<FloatNode> others = PlanQuantization(graph, parts, mix, options.style()).float_nodes;
    result.float_nodes.insert(result.float_nodes.end(), others.begin(), others.end());
  }
  if (search == nullptr) return;
  result.confirmed_on = search->confirmed_on;
  result.times = search->times;
  for (const CurvePoint& point : search->curve) result.curve.push_back(TradeOffOf(point, parts, options));
}

}  // namespace hone::quantize
