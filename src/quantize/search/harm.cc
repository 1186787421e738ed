#include "src/quantize/search/harm.h"

#include <algorithm>
#include <numeric>

#include "src/quantize/search/simulator.h"

namespace hone::quantize {
namespace {

// The runs are limited by their work and not by the clock, so that each machine makes the same ones. This is in
// multiply-adds, for each of the two rounds, and takes some ten seconds on two cores.
constexpr double kWorkOfARound = 6e11;
constexpr int64_t kFewestBatches = 2;
constexpr int64_t kMostBatches = 16;
constexpr int64_t kFewestOtherOffers = 16;

struct Trial {
  size_t unit;
  Precision precision;
};

double WorkOfARun(const Graph& graph) {
  // Packing a weight on each run, and writing a float, cost about so many multiply-adds.
  constexpr double kOfAWeight = 40;
  constexpr double kOfAValue = 10;
  double work = 1;
  for (const Node& node : graph.nodes) {
    const auto values = static_cast<double>(Usually(graph, graph.type(node.outputs[0]).elements()));
    work += kOfAValue * values;
    if (node.As<op::MatMul>())
      work += values * static_cast<double>(Usually(graph, graph.type(node.inputs[0]).shape.back()));
    if (!node.As<op::Conv>()) continue;
    const SizeList& weights = graph.type(node.inputs[1]).shape;
    work += values * static_cast<double>(Usually(graph, Product(weights, 1))) +
            kOfAWeight * static_cast<double>(Usually(graph, Product(weights)));
  }
  return work;
}

Grid GridOf(const Quantization& q, DType dtype, std::span<const float> factors, int64_t channels) {
  Grid grid = {std::vector<float>(channels, q.scale()), static_cast<float>(Lowest(dtype) - q.zero_point()),
               static_cast<float>(Highest(dtype) - q.zero_point())};
  for (size_t c = 0; c < factors.size(); ++c) grid.steps[c] *= factors[c];
  return grid;
}

class HarmMeter {
 public:
  HarmMeter(const Workshop& shop, Units& units, Simulator simulator)
      : shop_(shop), graph_(shop.model.graph()), units_(units.all), simulator_(std::move(simulator)) {}

  // All trials get the same samples, so that their harms compare.
  absl::Status Measure(const std::vector<Trial>& trials, const Samples& samples, Stretch stretch) {
    std::vector<std::vector<SignalToNoise>> noise(trials.size(),
                                                  std::vector<SignalToNoise>(shop_.judge.watched().size()));
    const bool needs_values = std::ranges::count(trials, Precision::kDynamic, &Trial::precision) > 0;
    int64_t done = 0;
    HONE_RETURN_IF_ERROR(
        shop_.pace.WalkInTime(samples, stretch, /*fewest_batches=*/1, [&](const Batch& batch) -> absl::Status {
          if (needs_values) HONE_RETURN_IF_ERROR(shop_.exact.Run(batch));
          HONE_ASSIGN_OR_RETURN(const std::vector<Array> exact, simulator_.Run(batch.inputs, {}));
          for (size_t i = 0; i < trials.size(); ++i) {
            HONE_ASSIGN_OR_RETURN(const std::vector<Array> disturbed,
                                  simulator_.Run(batch.inputs, DisturbanceOf(trials[i])));
            for (size_t k = 0; k < exact.size(); ++k) noise[i][k].Add(exact[k], disturbed[k], /*share=*/1);
            HONE_RETURN_IF_ERROR(shop_.pace.Tell(stretch.At(Ratio(++done, samples.batches() * std::ssize(trials)))));
          }
          return absl::OkStatus();
        }));
    for (size_t i = 0; i < trials.size(); ++i) {
      const std::vector<double> strains = shop_.judge.Strains(noise[i]);
      units_[trials[i].unit].offers.at(trials[i].precision).harm = std::accumulate(strains.begin(), strains.end(), 0.0);
    }
    return absl::OkStatus();
  }

 private:
  // Rounding to 16 bits is too fine to count beside that of the weights.
  Disturbance DisturbanceOf(const Trial& trial) const {
    const Unit& unit = units_[trial.unit];
    const Recipe& recipe = shop_.recipe;
    Disturbance disturbance;
    const auto round = [&](TensorId id, const Quantization& q, DType dtype) {
      disturbance.grids[id] = GridOf(q, dtype, FactorsOf(recipe.factors(), id), ChannelsOf(graph_.type(id)));
    };
    if (trial.precision == Precision::kStatic) {
      for (const TensorId id : unit.roundings) round(id, recipe.ScaleOf(id), recipe.options().activations);
    } else if (trial.precision == Precision::kDynamic) {
      const TensorId input = unit.nodes.front()->inputs[0];
      Range range;
      range.Cover(Equalized(shop_.exact.ValueOf(input).As<float>(), FactorsOf(recipe.factors(), input)));
      round(input, ActivationScale(range, DType::kUInt8), DType::kUInt8);
    }
    if (unit.is_attention()) return disturbance;
    for (const Node* layer : unit.nodes) disturbance.layers[layer] = shop_.recipe.InEffect(*layer, trial.precision);
    return disturbance;
  }

  const Workshop& shop_;
  const Graph& graph_;
  std::vector<Unit>& units_;
  Simulator simulator_;
};

// The other offers that are clearly faster than float. First come those that are faster than the usual precision too,
// and then those of the units that do the most harm.
std::vector<Trial> PromisingTrials(const std::vector<Unit>& units) {
  constexpr double kClearlyFaster = 0.9;
  std::vector<Trial> trials;
  for (size_t i = 0; i < units.size(); ++i) {
    for (const auto& [precision, offer] : units[i].offers) {
      if (!offer.harm && offer.cost < kClearlyFaster * units[i].offers.at(Precision::kFloat).cost)
        trials.push_back({i, precision});
    }
  }
  std::ranges::stable_sort(trials, std::greater(), [&](const Trial& trial) {
    const Unit& unit = units[trial.unit];
    const Offer& usual = unit.offers.at(unit.usual);
    return std::pair(unit.offers.at(trial.precision).cost < usual.cost, usual.harm.value_or(0));
  });
  return trials;
}

}  // namespace

absl::Status MeasureHarm(const Workshop& shop, const Samples& samples, Units& units) {
  shop.pace.Begin(Stage::kWeighing);
  std::vector<const Node*> layers;
  std::vector<Trial> usual;
  for (Unit& unit : units.all) {
    if (!unit.is_attention()) layers.insert(layers.end(), unit.nodes.begin(), unit.nodes.end());
    usual.push_back({usual.size(), unit.usual});
    unit.offers.at(unit.usual).harm = 0;
  }
  if (shop.judge.watched().empty()) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(Simulator simulator, Simulator::Compile(shop.model, shop.fullest_plan,
                                                                ObservedTensors(shop.parts, shop.fullest_plan), layers,
                                                                shop.judge.watched()));
  HarmMeter meter(shop, units, std::move(simulator));
  const auto runs = static_cast<int64_t>(kWorkOfARound / WorkOfARun(shop.model.graph()));
  const Samples few = samples.AtMost(std::clamp(runs / std::ssize(usual), kFewestBatches, kMostBatches));
  HONE_RETURN_IF_ERROR(meter.Measure(usual, few, {0, 0.6}));

  std::vector<Trial> others = PromisingTrials(units.all);
  others.resize(std::min(std::ssize(others), std::max(runs / few.batches(), kFewestOtherOffers)));
  return others.empty() || shop.pace.MustHurry(0.8) ? absl::OkStatus() : meter.Measure(others, few, {0.6, 1});
}

}  // namespace hone::quantize
