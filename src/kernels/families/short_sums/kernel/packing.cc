#include "src/kernels/families/short_sums/kernel/packing.h"

#include <cstring>
#include <numeric>

#include "src/kernels/families/short_sums/exactness.h"
#include "src/kernels/parts/nibbles.h"

namespace hone::short_sums {
namespace {

// One channel's weights as the kernel multiplies them.
std::vector<int32_t> StoredFilter(const Layer& layer, const KernelSpec& spec, int64_t channel) {
  const int64_t depth = spec.plan_as<ShortSumsPlan>().depth;
  const int64_t shift = spec.values().has_small_weights() ? -layer.conv.integer->weight_zero_points[channel]
                                                          : SignShift(layer.weights.dtype(), DType::kInt8);
  std::vector<int32_t> filter(depth);
  std::ranges::transform(layer.weights.As<uint8_t>().subspan(channel * depth, depth), filter.begin(),
                         [shift](uint8_t bits) { return static_cast<int8_t>(bits + shift); });
  return filter;
}

// Raises each entry of `largest`, which has a place for each span and level, to this filter's largest sum(w^2) there.
void FindLargestSquares(const ShortSumsPlan& plan, const std::vector<int32_t>& filter, IntList& largest) {
  const int64_t inputs_of_a_lane = plan.dot.depth / 2;
  std::vector<std::array<int64_t, 2>> runs(plan.spans() * plan.turns_in_span());
  for (int64_t k = 0; k < plan.depth; ++k)
    runs[k / kTurnInputs][(k & inputs_of_a_lane) != 0 ? 1 : 0] += int64_t{filter[k]} * filter[k];
  for (int64_t level = 0; level < plan.levels(); ++level) {
    const int64_t runs_in_span = plan.turns_in_span() >> level;
    for (int64_t run = 0; run < plan.spans() * runs_in_span; ++run) {
      if (level > 0) runs[run] = {runs[2 * run][0] + runs[2 * run + 1][0], runs[2 * run][1] + runs[2 * run + 1][1]};
      int64_t& entry = largest[EnergyOffset(plan, run / runs_in_span, level) / 2];
      entry = std::max({entry, runs[run][0], runs[run][1]});
    }
  }
}

void PackTrailer(const Layer& layer, const KernelSpec& spec, int64_t first_channel, int64_t channels, char* trailer) {
  const auto& plan = spec.plan_as<ShortSumsPlan>();
  IntList largest(EnergyTableBytes(plan) / 2);
  for (int64_t lane = 0; lane < channels; ++lane) {
    const std::vector<int32_t> filter = StoredFilter(layer, spec, first_channel + lane);
    const auto sum = static_cast<int32_t>(std::accumulate(filter.begin(), filter.end(), int64_t{0}));
    std::memcpy(trailer + lane * 4, &sum, sizeof sum);
    FindLargestSquares(plan, filter, largest);
  }
  for (int64_t i = 0; i < std::ssize(largest); ++i) {
    const auto energy = static_cast<uint16_t>(MostEnergy(largest[i], EnergyUnit(spec)));
    std::memcpy(trailer + MostEnergiesOffset(plan) + i * 2, &energy, sizeof energy);
  }
}

}  // namespace

PackedLayout LayOutWeights(const KernelSpec& spec) {
  const auto& plan = spec.plan_as<ShortSumsPlan>();
  const int64_t steps = plan.turns() * plan.steps_in_turn();
  return {spec,
          {.weight_type = DType::kInt8,
           .channels = plan.channels,
           .groups = spec.task().groups(),
           .steps = spec.values().four_bit_weights ? steps / 2 : steps,
           .has_zero_points = ZeroPointsLeft(spec) == ValueClass::kPerChannel,
           .trailer_bytes = RoundUp(MostEnergiesOffset(plan) + EnergyTableBytes(plan), plan.dot.lanes * 4)}};
}

std::string Pack(const Layer& layer, const KernelSpec& spec) {
  const auto& plan = spec.plan_as<ShortSumsPlan>();
  PackingRules rules = {.order = std::vector<int32_t>(plan.turns() * kTurnInputs, PackingRules::kNoWeight)};
  std::iota(rules.order.begin(), rules.order.begin() + plan.depth, 0);
  if (spec.values().four_bit_weights) {
    rules = InPairsOfSteps(rules.order, plan.dot.depth);
  } else if (spec.values().seven_bit_weights) {
    rules.rewrite = [](Filter& filter) {
      for (int32_t& weight : filter.weights) weight -= filter.zero_point;
    };
  }
  const PackedLayout layout = LayOutWeights(spec);
  std::string packed = PackTiles(layer, spec, layout, rules);

  const ChannelTiling& tiling = plan.channels;
  for (int64_t group = 0; group < spec.task().groups(); ++group) {
    for (int64_t tile = 0; tile < tiling.tiles(); ++tile) {
      const int64_t channels = tile < tiling.full_tiles ? tiling.tile : tiling.rest;
      PackTrailer(layer, spec, group * tiling.channels() + tile * tiling.tile, channels,
                  packed.data() + layout.TileStart(group, tile) + layout.Trailer(CeilDiv(channels, plan.dot.lanes)));
    }
  }
  return packed;
}

}  // namespace hone::short_sums
