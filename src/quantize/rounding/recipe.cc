#include "src/quantize/rounding/recipe.h"

#include "src/base/arithmetic.h"

namespace hone::quantize {
namespace {

constexpr int64_t kUsualBlock = 32;

// Calls visit(index, filter, tap, input channel) for each weight of [filters, rows, columns, channels of a group].
template <typename Visit>
void ForEachWeight(const Shape& shape, int64_t groups, Visit visit) {
  int64_t index = 0;
  for (int64_t filter = 0; filter < shape[0]; ++filter) {
    const int64_t first = filter / (shape[0] / groups) * shape[3];
    for (int64_t tap = 0; tap < shape[1] * shape[2]; ++tap) {
      for (int64_t channel = first; channel < first + shape[3]; ++channel) visit(index++, filter, tap, channel);
    }
  }
}

// The layer for inputs and results that are divided by these factors. An empty list divides nothing.
RealLayer Rescaled(const RealLayer& layer, int64_t groups, std::span<const float> of_inputs,
                   std::span<const float> of_results) {
  if (of_inputs.empty() && of_results.empty()) return layer;
  Array weights(layer.weights.type());
  const std::span<const float> from = layer.weights.As<float>();
  const std::span<float> to = weights.As<float>();
  ForEachWeight(weights.shape(), groups, [&](int64_t index, int64_t filter, int64_t, int64_t channel) {
    to[index] =
        from[index] * (of_inputs.empty() ? 1 : of_inputs[channel]) / (of_results.empty() ? 1 : of_results[filter]);
  });
  return {weights, Array::FromFloats(layer.bias.shape(), Equalized(layer.bias.As<float>(), of_results))};
}

// For each tap along one axis, the share of the outputs for which it lies in the image and not in the padding.
std::vector<double> SharesInside(const Graph& graph, const SizedWindowAxis& sized, const Size& size) {
  const WindowAxis window = {sized.kernel, sized.stride, sized.dilation, Usually(graph, sized.pad_before),
                             Usually(graph, sized.pad_after)};
  const int64_t cells = Usually(graph, size);
  const int64_t outputs = std::max<int64_t>(window.Outputs(cells), 1);
  std::vector<double> shares(window.kernel, sized.may_pad() ? 0 : 1);
  for (int64_t output = 0; output < outputs && sized.may_pad(); ++output) {
    for (int64_t tap = window.TapsBelow(output, 0); tap < window.TapsBelow(output, cells); ++tap)
      shares[tap] += Ratio(1, outputs);
  }
  return shares;
}

// By how much rounding the weights, and the shifts of its inputs, have lowered the mean of each of the layer's
// channels.
std::vector<double> LostMeans(const Graph& graph, const Node& layer, const Array& exact, const Array& rounded,
                              const std::vector<float>& input_means, const std::vector<float>& input_shifts) {
  const op::Conv& conv = *layer.As<op::Conv>();
  const SizeList image = ImageShape(conv, graph.type(layer.inputs[0]).shape);
  std::vector<double> tap_shares;
  for (const double of_row : SharesInside(graph, conv.window[0], image[1])) {
    for (const double of_column : SharesInside(graph, conv.window[1], image[2]))
      tap_shares.push_back(of_row * of_column);
  }
  std::vector<double> lost(exact.shape()[0]);
  const std::span<const float> before = exact.As<float>();
  const std::span<const float> after = rounded.As<float>();
  ForEachWeight(exact.shape(), conv.groups, [&](int64_t index, int64_t filter, int64_t tap, int64_t channel) {
    lost[filter] += tap_shares[tap] *
                    ((before[index] - after[index]) * input_means[channel] - after[index] * input_shifts[channel]);
  });
  return lost;
}

}  // namespace

std::span<const float> Recipe::InputFactors(const Node& layer, Precision precision) const {
  const bool reads_bytes = precision == Precision::kStatic || precision == Precision::kDynamic;
  return reads_bytes ? FactorsOf(factors(), layer.inputs[0]) : std::span<const float>();
}

RoundedLayer Recipe::Round(const Node& layer, Precision precision, bool gives_integers) const {
  HONE_CHECK(precision != Precision::kFloat);
  const TensorId input = layer.inputs[0];
  if (layer.As<op::Gather>()) return {precision, RoundWeightsAlone(*graph_.constant(input), Array(), {})};

  const op::Conv& conv = *layer.As<op::Conv>();
  const auto [weights, bias] =
      Rescaled({*graph_.constant(layer.inputs[1]), *graph_.constant(layer.inputs[2])}, conv.groups,
               InputFactors(layer, precision),
               gives_integers ? FactorsOf(factors(), layer.outputs[0]) : std::span<const float>());
  RoundedLayer rounded = {precision};
  if (precision == Precision::kDynamic) {
    rounded.integers = RoundWeightsAlone(weights, bias, options_.weights);
  } else if (precision == Precision::kWide) {
    rounded.wide_input = ActivationScale(WideRange(calibration_.statistics.at(input)), DType::kUInt16);
    rounded.integers = RoundWeights(weights, bias, rounded.wide_input.scale(), options_.weights);
  } else if (precision == Precision::kFourBit) {
    rounded.integers = RoundBlocks(weights, bias, {.bits = 4, .block = kUsualBlock});
  } else if (RoundsBlocks(precision)) {
    WeightOptions blocks = options_.weights;
    blocks.bits = precision == Precision::kBlocksOfFour ? 4 : 8;
    if (blocks.block == 0) blocks.block = kUsualBlock;
    rounded.integers = RoundBlocks(weights, bias, blocks);
  } else if (options_.weights.block != 0 && conv.dense) {
    rounded.integers = RoundBlocks(weights, bias, options_.weights);
  } else {
    rounded.integers = RoundWeights(weights, bias, ScaleOf(input).scale(), options_.weights);
  }
  if (options_.method == Method::kAuto && calibration_.statistics.at(input).tells_channels_apart()) {
    const std::vector<float> means =
        Equalized(calibration_.statistics.at(input).Means(), InputFactors(layer, precision));
    const bool is_shifted = precision == Precision::kStatic && calibration_.shifts.contains(input);
    const std::vector<float> shifts = is_shifted ? calibration_.shifts.at(input) : std::vector<float>(means.size());
    rounded.integers.AddToBias(LostMeans(graph_, layer, weights, rounded.integers.RealWeights(), means, shifts));
  }
  return rounded;
}

const RoundedLayer& Recipe::Rounded(const Node& layer, Precision precision, bool gives_integers) {
  const std::tuple key = {&layer, precision, gives_integers && factors().contains(layer.outputs[0])};
  if (!rounded_.contains(key)) rounded_[key] = Round(layer, precision, gives_integers);
  return rounded_.at(key);
}

RealLayer Recipe::InEffect(const Node& layer, Precision precision) {
  const IntegerWeights& integers = Rounded(layer, precision, /*gives_integers=*/false).integers;
  std::vector<float> inverses;
  for (const float factor : InputFactors(layer, precision)) inverses.push_back(1 / factor);
  return Rescaled({integers.RealWeights(), integers.RealBias()}, layer.As<op::Conv>()->groups, inverses, {});
}

const Node& Recipe::OwnerOfTable(const Node& gather, const Mix& mix) {
  const Array& table = *graph_.constant(gather.inputs[0]);
  for (const auto& [layer, precision] : mix) {
    if (!RoundsBlocks(precision)) continue;
    const Array& weights = *graph_.constant(layer->inputs[1]);
    // A table's rows must be whole blocks.
    if (weights.shape()[0] == table.shape()[0] && weights.bytes() == table.bytes() &&
        table.shape()[1] % Rounded(*layer, precision, /*gives_integers=*/false).integers.block == 0)
      return *layer;
  }
  return gather;
}

Rounding Recipe::For(const Mix& mix) {
  Rounding rounding = {PlanQuantization(graph_, parts_, mix, options_.style()), options_.activations, {}, factors()};
  for (const ScaleGroup& group : rounding.plan.groups) {
    for (const TensorId member : group.members) rounding.scales[member] = ScaleOf(member);
  }
  for (const auto& [node, precision] : mix) {
    if (precision == Precision::kFloat || node->As<op::MatMul>()) continue;
    const Node& owner = node->As<op::Gather>() ? OwnerOfTable(*node, mix) : *node;
    rounding.layers[node] = Rounded(owner, mix.at(&owner), rounding.plan.made_as_integers.contains(owner.outputs[0]));
  }
  return rounding;
}

}  // namespace hone::quantize
