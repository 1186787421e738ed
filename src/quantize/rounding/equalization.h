// A few channels of a tensor often reach far beyond the rest, which one scale then leaves a step or two. So each
// channel is divided by a factor before it is rounded, and the layers that read it multiply their weights by the same.
//
// Where a layer's result is rounded directly, the division goes into its weights. After any other activation it is one
// more multiply in the layer's tail.
#pragma once

#include "src/quantize/rounding/plan.h"
#include "src/quantize/rounding/statistics.h"

namespace hone::quantize {

// Each is above 0, and at most 1. A tensor that it lacks has none.
using ChannelFactors = std::map<TensorId, std::vector<float>>;

// A factor is a power of its channel's reach. That moves noise from the activations to the weights, so each set of
// linked tensors gets the power that leaves the least of both together. REQUIRES: the plan has the sparing style, and
// `statistics` have its groups' sources and its layers' inputs.
ChannelFactors Equalize(const Graph& graph, const QuantizationPlan& plan, const Statistics& statistics,
                        int64_t weight_bits);

// Of the values of its sources in the samples, over their factors.
Range SeenRange(const ScaleGroup& group, const Statistics& statistics, const ChannelFactors& factors);

// The values over the factors of their channels, which are none or as many as the last axis is long.
std::vector<float> Equalized(std::span<const float> values, std::span<const float> factors);

// Empty if it has none.
std::span<const float> FactorsOf(const ChannelFactors& factors, TensorId id);

}  // namespace hone::quantize
