#include "src/quantize/rounding/equalization.h"

#include <cmath>
#include <numeric>

#include "src/base/arithmetic.h"
#include "src/quantize/rounding/channel_links.h"

namespace hone::quantize {
namespace {

// A tensor is left alone unless its noise falls to this share, since equalizing may cost a multiply.
constexpr double kWorthwhile = 0.85;
// With fewer runs, a channel's reach is too poor a guide to follow all the way.
constexpr int64_t kRunsToTrustReaches = 8;

double Median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// With the best clipping of the range. `squares` weigh each channel's error. Of a channel's values, only its largest is
// known, so a few are taken to lie there: that is next to nothing of a large image, and much of a pooled one.
double NoiseFromInputs(const ChannelStatistics& seen, const Range& range, const std::vector<float>& factors,
                       const std::vector<double>& squares) {
  constexpr double kValuesAtPeak = 16;
  constexpr int kClippings = 10;
  constexpr double kBetweenClippings = 0.8;
  const double share_at_peak =
      std::min(kValuesAtPeak / static_cast<double>(seen.values_in_channel()), Ratio(1, seen.runs()));
  double least = INFINITY;
  for (int i = 0; i < kClippings; ++i) {
    const Range kept = range.Within(range.magnitude() * std::pow(kBetweenClippings, i));
    double noise = 0;
    for (int64_t c = 0; c < seen.channels(); ++c) {
      const double step = (kept.high - kept.low) / UINT8_MAX * factors[c];
      const double clipped = std::max(seen.Seen(c).magnitude() - kept.magnitude() * factors[c], 0.0);
      noise += squares[c] * (step * step / 12 + share_at_peak * clipped * clipped);
    }
    least = std::min(least, noise);
  }
  return least;
}

// Where no layer says how much each channel matters, each one's error counts against its own power. The median power is
// added, since a channel that is nearly silent is not likely to matter most.
std::vector<double> InversePowers(const ChannelStatistics& seen) {
  std::vector<double> powers(seen.channels());
  for (int64_t c = 0; c < seen.channels(); ++c) powers[c] = seen.Variance(c) + seen.Mean(c) * seen.Mean(c);
  const double median = Median(powers) + std::numeric_limits<float>::min();
  for (double& power : powers) power = 1 / (power + median);
  return powers;
}

using Runs = ChannelStatistics::Runs;

class Equalizer {
 public:
  Equalizer(const Graph& graph, const QuantizationPlan& plan, const Statistics& statistics, int64_t weight_bits)
      : graph_(graph), plan_(plan), statistics_(statistics), largest_weight_((1 << (weight_bits - 1)) - 1) {
    for (const ScaleGroup& group : plan.groups) {
      for (const TensorId member : group.members) group_of_[member] = &group;
    }
    for (const Node& node : graph.nodes) {
      if (node.As<op::Conv>() && plan.ReadsIntegers(node, node.inputs[0])) readers_[node.inputs[0]].push_back(&node);
    }
  }

  ChannelFactors BestFactors(const LinkedChannels& linked) const {
    const auto observed = std::ranges::find_if(linked.numbers, [&](const auto& own) { return IsObserved(own.first); });
    if (observed == linked.numbers.end() || linked.count < 2) return {};
    const ChannelStatistics& seen = statistics_.at(observed->first);
    if (!seen.tells_channels_apart()) return {};

    // Channels that fire only for some inputs have reaches that new ones far exceed, and must not be followed closely.
    // So the power is chosen with the reaches of half the runs, under which the ranges of all runs show that.
    const std::vector<double> reaches = Reaches(linked, Runs::kHalf);
    const std::vector<double> least = LeastFactors(linked);
    std::pair<double, double> best = {kWorthwhile * Noise(linked, FactorsFor(linked, reaches, least, /*power=*/0)), 0};
    for (const double power : {0.25, 0.5, 0.75, 1.0}) {
      if (power > 0.5 && seen.runs() < kRunsToTrustReaches) break;
      best = std::min(best, {Noise(linked, FactorsFor(linked, reaches, least, power)), power});
    }
    return best.second == 0 ? ChannelFactors() : FactorsFor(linked, Reaches(linked, Runs::kAll), least, best.second);
  }

 private:
  bool IsObserved(TensorId id) const { return group_of_.contains(id) && statistics_.contains(id); }

  // Of each linked channel: the largest share that it takes of any tensor's range.
  std::vector<double> Reaches(const LinkedChannels& linked, Runs runs) const {
    std::vector<double> reaches(linked.count);
    for (const auto& [id, numbers] : linked.numbers) {
      if (!IsObserved(id)) continue;
      const double whole = SeenRange(*group_of_.at(id), statistics_, {}).magnitude();
      for (int64_t c = 0; c < std::ssize(numbers) && whole > 0; ++c) {
        reaches[numbers[c]] = std::max(reaches[numbers[c]], statistics_.at(id).Reach(c, runs) / whole);
      }
    }
    const double largest = std::max(std::ranges::max(reaches), std::numeric_limits<double>::min());
    for (double& reach : reaches) reach /= largest;
    // A channel that was quiet for all samples may not be so for other inputs.
    constexpr double kLeastReach = 1.0 / 256;
    constexpr double kLeastOfMedian = 1.0 / 8;
    const double median = Median(reaches);
    for (double& reach : reaches) reach = std::max({reach == 0 ? median : reach, kLeastReach, kLeastOfMedian * median});
    return reaches;
  }

  // A clamp such as ReLU6 keeps its bound on the divided values, so that it still joins its layer. A channel's true
  // bound is then its factor times that, which must leave it the values that it is expected to have.
  std::vector<double> LeastFactors(const LinkedChannels& linked) const {
    std::vector<double> least(linked.count);
    for (const auto& [id, numbers] : linked.numbers) {
      const Node* maker = plan_.made_as_integers.contains(id) ? graph_.producer(id) : nullptr;
      if (maker == nullptr || !maker->As<op::Clamp>()) continue;
      for (int64_t c = 0; c < std::ssize(numbers); ++c) {
        const double needed = statistics_.at(id).Reach(c) / maker->As<op::Clamp>()->max;
        least[numbers[c]] = std::max(least[numbers[c]], std::min(needed, 1.0));
      }
    }
    return least;
  }

  static ChannelFactors FactorsFor(const LinkedChannels& linked, const std::vector<double>& reaches,
                                   const std::vector<double>& least, double power) {
    ChannelFactors factors;
    for (const auto& [id, numbers] : linked.numbers) {
      std::vector<float>& own = factors[id];
      for (const int64_t number : numbers)
        own.push_back(static_cast<float>(std::max(std::pow(reaches[number], power), least[number])));
    }
    return factors;
  }

  double Noise(const LinkedChannels& linked, const ChannelFactors& factors) const {
    double through_layers = 0;
    double by_themselves = 0;
    bool is_read = false;
    for (const auto& [id, numbers] : linked.numbers) {
      if (readers_.contains(id)) {
        is_read = true;
        for (const Node* layer : readers_.at(id)) through_layers += NoiseOfLayer(*layer, linked, factors);
      } else if (IsObserved(id)) {
        by_themselves += NoiseOfTensor(id, InversePowers(statistics_.at(id)), factors);
      }
    }
    return is_read ? through_layers : by_themselves;
  }

  double NoiseOfTensor(TensorId id, const std::vector<double>& weights, const ChannelFactors& factors) const {
    return NoiseFromInputs(statistics_.at(id), SeenRange(*group_of_.at(id), statistics_, factors), factors.at(id),
                           weights);
  }

  // Over its signal, with all errors taken as independent, and each as uniform within its step. For weights w, and
  // inputs with variances v and factors f, one output has:
  //
  //   signal                sum(w^2 * v)
  //   noise from inputs     sum(w^2 * the squared error of that input)
  //   noise from weights    (max(|w| * f) / largest weight)^2 / 12 * sum(v / f^2)
  double NoiseOfLayer(const Node& layer, const LinkedChannels& linked, const ChannelFactors& all_factors) const {
    const std::vector<float>& factors = all_factors.at(layer.inputs[0]);
    // A corrected bias removes most of what an input's mean makes of the weights' errors.
    constexpr double kShareOfMean = 0.1;
    // A weight has the same error for each pixel, so later sums over pixels do not average it out.
    constexpr double kWeightOfWeights = 2;
    const ChannelStatistics& seen = statistics_.at(layer.inputs[0]);
    std::vector<double> variances;
    std::vector<double> equalized_variances;
    for (int64_t c = 0; c < seen.channels(); ++c) {
      variances.push_back(seen.Variance(c) + kShareOfMean * seen.Mean(c) * seen.Mean(c));
      equalized_variances.push_back(variances[c] / factors[c] / factors[c]);
    }
    const Array& weights = *graph_.constant(layer.inputs[1]);
    const int64_t filters = weights.shape().front();
    const int64_t width = weights.shape().back();
    const int64_t taps = weights.size() / filters / width;
    std::vector<double> squares(seen.channels());  // Of the weights that read each channel.
    double noise = 0;
    const float* weight = weights.As<float>().data();
    for (int64_t filter = 0; filter < filters; ++filter) {
      const int64_t first = filter / (filters / layer.As<op::Conv>()->groups) * width;
      double largest = 0;
      double inputs = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t c = first; c < first + width; ++c, ++weight) {
          squares[c] += double{*weight} * *weight;
          largest = std::max<double>(largest, std::abs(*weight) * factors[c]);
          inputs += equalized_variances[c];
        }
      }
      const double weight_step = largest / largest_weight_;
      noise += kWeightOfWeights * weight_step * weight_step / 12 * inputs;
    }
    const double signal = std::inner_product(squares.begin(), squares.end(), variances.begin(), 0.0);
    return signal > 0 ? (noise + NoiseFromRoundings(layer.inputs[0], squares, linked, all_factors)) / signal : 0;
  }

  // That of the layer's input, and of the linked tensors before it that only sums and pools read.
  double NoiseFromRoundings(TensorId input, const std::vector<double>& squares, const LinkedChannels& linked,
                            const ChannelFactors& factors) const {
    std::vector<double> by_number(linked.count);
    for (size_t c = 0; c < squares.size(); ++c) by_number[linked.numbers.at(input)[c]] = squares[c];
    double noise = NoiseOfTensor(input, squares, factors);
    for (const auto& [id, numbers] : linked.numbers) {
      if (id >= input || readers_.contains(id) || !IsObserved(id)) continue;
      std::vector<double> weights;
      for (const int64_t number : numbers) weights.push_back(by_number[number]);
      noise += NoiseOfTensor(id, weights, factors);
    }
    return noise;
  }

  const Graph& graph_;
  const QuantizationPlan& plan_;
  const Statistics& statistics_;
  int largest_weight_;
  std::map<TensorId, const ScaleGroup*> group_of_;
  std::map<TensorId, std::vector<const Node*>> readers_;  // The static layers among them.
};

}  // namespace

ChannelFactors Equalize(const Graph& graph, const QuantizationPlan& plan, const Statistics& statistics,
                        int64_t weight_bits) {
  const Equalizer equalizer(graph, plan, statistics, weight_bits);
  ChannelFactors factors;
  for (const LinkedChannels& linked : LinkChannels(graph, plan)) factors.merge(equalizer.BestFactors(linked));
  return factors;
}

Range SeenRange(const ScaleGroup& group, const Statistics& statistics, const ChannelFactors& factors) {
  Range range;
  for (const TensorId source : group.sources) {
    const ChannelStatistics& seen = statistics.at(source);
    const std::span<const float> own = FactorsOf(factors, source);
    for (int64_t c = 0; c < seen.channels(); ++c) range.Cover(seen.Seen(c).Times(own.empty() ? 1 : 1 / own[c]));
  }
  return range;
}

std::vector<float> Equalized(std::span<const float> values, std::span<const float> factors) {
  std::vector<float> divided(values.begin(), values.end());
  for (size_t first = 0; first < divided.size() && !factors.empty(); first += factors.size()) {
    for (size_t c = 0; c < factors.size(); ++c) divided[first + c] /= factors[c];
  }
  return divided;
}

std::span<const float> FactorsOf(const ChannelFactors& factors, TensorId id) {
  const auto found = factors.find(id);
  return found == factors.end() ? std::span<const float>() : found->second;
}

}  // namespace hone::quantize
