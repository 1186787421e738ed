#include "src/kernels/families/winograd/kernel/packing.h"

#include "src/kernels/families/winograd/exactness.h"
#include "src/kernels/families/winograd/plan.h"
#include "src/kernels/parts/packer.h"

namespace hone::winograd {
namespace {

// One tap or point of a filter, for all input channels at once.
struct OnChannels {
  using Values = std::vector<int32_t>;

  static Values Add(Values a, const Values& b) {
    std::ranges::transform(a, b, a.begin(), std::plus());
    return a;
  }
  static Values Sub(Values a, const Values& b) {
    std::ranges::transform(a, b, a.begin(), std::minus());
    return a;
  }
  static Values Scale(Values a, int64_t factor) {
    for (int32_t& value : a) value *= static_cast<int32_t>(factor);
    return a;
  }
};

// From [tap][input channel] to [point][input channel], less the zero point.
void Transform(const WinogradPlan& plan, int64_t channels, Filter& filter) {
  std::vector<int32_t> taps = std::exchange(filter.weights, {});
  for (int32_t& weight : taps) weight -= filter.zero_point;
  const auto get = [&](int64_t row, int64_t column) {
    const auto first = taps.begin() + (row * plan.across->weights.inputs() + column) * channels;
    return OnChannels::Values(first, first + channels);
  };
  const auto put = [&](int64_t, int64_t, const OnChannels::Values& point) {
    filter.weights.insert(filter.weights.end(), point.begin(), point.end());
  };
  ApplyBothWays(OnChannels(), plan.down->weights, plan.across->weights, get, put);
}

// Taps or points.
int64_t Planes(const KernelSpec& spec) {
  const auto& plan = spec.plan_as<WinogradPlan>();
  return plan.compact() ? spec.task().height().kernel() * spec.task().width().kernel() : plan.points();
}

}  // namespace

PackedLayout LayOutWeights(const KernelSpec& spec) {
  const auto& plan = spec.plan_as<WinogradPlan>();
  return {spec,
          {.weight_type = plan.compact() ? DType::kInt8 : DType::kInt16,
           .channels = {.tile = plan.tile_channels(), .full_tiles = plan.channel_tiles},
           .steps = plan.chunks * plan.chunk_steps() * Planes(spec),
           .has_zero_points = plan.compact() && spec.values().weight_zero_points != ValueClass::kNone}};
}

std::string Pack(const Layer& layer, const KernelSpec& spec) {
  const auto& plan = spec.plan_as<WinogradPlan>();
  const int64_t channels = spec.task().input_channels();
  const int64_t planes = Planes(spec);
  PackingRules rules = {.input_shift = InputShift(spec.task())};
  // Channels beyond the last meet stray inputs. So they get 0, or the zero point where the kernel takes that off.
  auto beyond = PackingRules::kNoWeight;
  if (plan.compact()) {
    beyond = static_cast<int32_t>(planes * channels);
    rules.rewrite = [](Filter& filter) { filter.weights.push_back(filter.zero_point); };
  } else {
    rules.rewrite = [&](Filter& filter) { Transform(plan, channels, filter); };
  }

  const auto add_step = [&](int64_t chunk, int64_t step, int64_t plane) {
    const int64_t first = chunk * plan.chunk_depth + step * plan.dot.depth;
    for (int64_t channel = first; channel < first + plan.dot.depth; ++channel)
      rules.order.push_back(channel < channels ? static_cast<int32_t>(plane * channels + channel) : beyond);
  };
  for (int64_t chunk = 0; chunk < plan.chunks; ++chunk) {
    if (plan.compact()) {
      for (int64_t step = 0; step < plan.chunk_steps(); ++step) {
        for (int64_t tap = 0; tap < planes; ++tap) add_step(chunk, step, tap);
      }
    } else {
      for (int64_t point = 0; point < planes; ++point) {
        for (int64_t step = 0; step < plan.chunk_steps(); ++step) add_step(chunk, step, point);
      }
    }
  }
  return PackTiles(layer, spec, LayOutWeights(spec), rules);
}

}  // namespace hone::winograd
