#include "src/kernels/families/gemm/kernel/packing.h"

#include <numeric>

#include "src/base/arithmetic.h"
#include "src/kernels/codegen/copies.h"
#include "src/kernels/families/gemm/plan.h"
#include "src/kernels/parts/packer.h"

namespace hone::gemm {

namespace {

// What is added to a 4-bit weight to store it.
constexpr int32_t kNibbleOffset = 8;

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

// Puts the weights of each odd step into the high halves of the bytes of the step before it.
PackingRules InPairsOfSteps(std::vector<int32_t> order, int64_t depth) {
  order.resize(RoundUp(std::ssize(order), 2 * depth), PackingRules::kNoWeight);
  PackingRules rules = {.order = std::vector<int32_t>(order.size() / 2)};
  std::iota(rules.order.begin(), rules.order.end(), 0);
  rules.rewrite = [order, depth](Filter& filter) {
    const auto nibble = [&](int64_t place) {
      return kNibbleOffset + (order[place] == PackingRules::kNoWeight ? 0 : filter.weights[order[place]]);
    };
    std::vector<int32_t> bytes;
    for (int64_t pair = 0; pair < std::ssize(order); pair += 2 * depth) {
      for (int64_t place = pair; place < pair + depth; ++place)
        bytes.push_back(nibble(place) + 16 * nibble(place + depth));
    }
    filter.weights = bytes;
  };
  return rules;
}

}  // namespace

PackedLayout LayOutWeights(const KernelSpec& spec) {
  const int64_t steps = spec.plan_as<GemmPlan>().steps();
  return LayOutSteps(spec, spec.values().four_bit_weights ? CeilDiv(steps, 2) : steps);
}

int64_t WidenedTileBytes(const KernelSpec& spec) {
  if (!spec.values().four_bit_weights) return 0;
  const PackedLayout layout = LayOutWeights(spec);
  const int64_t vectors = spec.plan().schedule.tile_vectors();
  return layout.Panels(vectors) + 2 * layout.steps() * layout.PanelBytes(vectors);
}

void WidenTile(VectorBuilder& v, const PackedLayout& layout, int64_t vectors, Pointer from, Pointer to) {
  const int64_t start = layout.Panels(vectors);
  const int64_t panel = layout.PanelBytes(vectors);
  EmitCopy(v, from, DType::kUInt8, start, to, DType::kUInt8);
  v.For(layout.steps(), [&](Index pair) {
    for (int64_t first = 0; first < panel;) {
      const int64_t bytes = PowerOfTwoUpTo(std::min(panel - first, v.vector_bytes()));
      const auto number = [&](int32_t value) { return v.Splat(DType::kUInt8, value, bytes); };
      const Vec both = v.Load(from + (pair * panel + start + first), DType::kUInt8, bytes);
      const std::array halves = {v.Apply(Opcode::kBitAnd, both, number(15)),
                                 v.Apply(Opcode::kShiftRight, both, number(4))};
      for (int64_t half = 0; half < 2; ++half)
        v.Store(to + ((pair * 2 + half) * panel + start + first), v.Sub(halves[half], number(kNibbleOffset)));
      first += bytes;
    }
  });
}

std::string Pack(const Layer& layer, const KernelSpec& spec) {
  const auto& plan = spec.plan_as<GemmPlan>();
  PackingRules rules;
  for (int64_t segment = 0; segment < plan.segments; ++segment) {
    for (int64_t step = 0; step < plan.segment_steps; ++step) {
      const int64_t first = plan.StepOffset(step);
      for (int64_t k = first; k < first + plan.dot.depth; ++k) {
        const bool is_new = k >= step * plan.dot.depth && k < plan.segment_length;
        rules.order.push_back(is_new ? static_cast<int32_t>(segment * plan.segment_length + k)
                                     : PackingRules::kNoWeight);
      }
    }
  }
  if (spec.values().four_bit_weights) rules = InPairsOfSteps(rules.order, plan.dot.depth);
  return PackTiles(layer, spec, LayOutWeights(spec), rules);
}

}  // namespace hone::gemm
