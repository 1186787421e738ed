#include "src/kernels/families/amx/kernel/packing.h"

#include "src/kernels/families/amx/plan.h"
#include "src/kernels/parts/packer.h"

namespace hone::amx {

PackedLayout LayOutWeights(const KernelSpec& spec) {
  const auto& plan = spec.plan_as<AmxPlan>();
  return {spec,
          {.weight_type = DType::kInt8,
           .channels = plan.channels,
           .groups = spec.task().groups(),
           .steps = plan.steps() * plan.panels_per_step(),
           .has_zero_points = spec.values().weight_zero_points == ValueClass::kPerChannel}};
}

std::string Pack(const Layer& layer, const KernelSpec& spec) {
  const auto& plan = spec.plan_as<AmxPlan>();
  PackingRules rules;
  for (int64_t segment = 0; segment < plan.segments; ++segment) {
    for (int64_t step = 0; step < plan.segment_steps; ++step) {
      const int64_t first = plan.StepOffset(step);
      for (int64_t byte = first; byte < first + plan.step_bytes; ++byte) {
        rules.order.push_back(plan.IsNew(step, byte) ? static_cast<int32_t>(segment * plan.segment_length + byte)
                                                     : PackingRules::kNoWeight);
      }
    }
  }
  return PackTiles(layer, spec, LayOutWeights(spec), rules);
}

}  // namespace hone::amx
