#include "src/kernels/families/gemm/kernel/packing.h"

#include "src/base/arithmetic.h"
#include "src/kernels/families/gemm/plan.h"
#include "src/kernels/parts/nibbles.h"

namespace hone::gemm {

namespace {

PackedLayout LayOutSteps(const KernelSpec& spec, int64_t steps) {
  const auto& plan = spec.plan_as<GemmPlan>();
  // int8 even where the dot step wants int16: widening a panel costs less than fetching twice the bytes.
  return {spec,
          {.weight_type = IsFloat(spec.task()) ? DType::kFloat32 : DType::kInt8,
           .channels = plan.channels,
           .groups = spec.task().groups(),
           .steps = steps,
           .has_zero_points = spec.values().weight_zero_points == ValueClass::kPerChannel}};
}

// For each place of each step, the weight of a filter that lies there.
std::vector<int32_t> OrderOfWeights(const GemmPlan& plan) {
  std::vector<int32_t> order;
  for (int64_t segment = 0; segment < plan.segments; ++segment) {
    for (int64_t step = 0; step < plan.segment_steps; ++step) {
      const int64_t first = plan.StepOffset(step);
      for (int64_t k = first; k < first + plan.dot.depth; ++k) {
        const bool is_new = k >= step * plan.dot.depth && k < plan.segment_length;
        order.push_back(is_new ? static_cast<int32_t>(segment * plan.segment_length + k) : PackingRules::kNoWeight);
      }
    }
  }
  return order;
}

}  // namespace

PackedLayout LayOutWeights(const KernelSpec& spec) {
  const int64_t steps = spec.plan_as<GemmPlan>().steps();
  return LayOutSteps(spec, spec.values().four_bit_weights ? CeilDiv(steps, 2) : steps);
}

std::string Pack(const Layer& layer, const KernelSpec& spec) {
  const auto& plan = spec.plan_as<GemmPlan>();
  PackingRules rules = {.order = OrderOfWeights(plan)};
  if (spec.values().four_bit_weights) rules = InPairsOfSteps(rules.order, plan.dot.depth);
  return PackTiles(layer, spec, LayOutWeights(spec), rules);
}

std::optional<WeightPlaces> PlacesOfWeights(const Layer& layer, const KernelSpec& spec) {
  if (spec.values().four_bit_weights) return std::nullopt;
  const auto& plan = spec.plan_as<GemmPlan>();
  const PackedLayout layout = LayOutWeights(spec);
  const int64_t bits = 8 * SizeOf(layout.weight_type());
  const std::vector<int32_t> order = OrderOfWeights(plan);
  const auto places_in_tile_of = [&](int64_t channels) {
    const int64_t vectors = CeilDiv(channels, plan.dot.lanes);
    IntList places(spec.task().input_channels());
    for (int64_t i = 0; i < std::ssize(order); ++i) {
      if (order[i] == PackingRules::kNoWeight) continue;
      const int64_t panel = layout.Panels(vectors) + i / plan.dot.depth * layout.PanelBytes(vectors);
      places[order[i]] = 8 * panel + i % plan.dot.depth * bits;
    }
    return places;
  };
  const int64_t first_tile = layout.TileStart<int64_t>(0, 0);
  return WeightPlaces{
      .bits = bits,
      .added = IsFloat(spec.task()) ? 0 : SignShift(layer.weights.dtype(), DType::kInt8),
      .tile_channels = plan.channels.tile,
      .first_tile = first_tile,
      .tile_bytes = layout.TileStart<int64_t>(0, 1) - first_tile,
      .lane_bits = plan.dot.depth * bits,
      .places = places_in_tile_of(plan.channels.tile),
      .places_in_last_tile = places_in_tile_of(plan.channels.rest > 0 ? plan.channels.rest : plan.channels.tile)};
}

}  // namespace hone::gemm
