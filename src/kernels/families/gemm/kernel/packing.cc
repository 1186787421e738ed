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

}  // namespace

PackedLayout LayOutWeights(const KernelSpec& spec) {
  const int64_t steps = spec.plan_as<GemmPlan>().steps();
  return LayOutSteps(spec, spec.values().four_bit_weights ? CeilDiv(steps, 2) : steps);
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
