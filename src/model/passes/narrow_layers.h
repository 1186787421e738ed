// Layers whose weights are 8 bits or fewer, and whose input is wider than that. Each gives float32.
#pragma once

#include "src/model/builder/builder.h"

namespace hone::passes {

// These take a float convolution and its inputs, and give nothing if it is not of their kind.

// A dense layer that keeps its weights at their own width, with a scale for each block or for each filter.
std::optional<TensorId> FuseBlockedWeights(GraphBuilder& b, op::Conv conv, const TensorIds& inputs);

// 16-bit activations, as one 8-bit task over twice the batch: their high bytes, and their low bytes.
std::optional<TensorId> FuseWideInput(GraphBuilder& b, op::Conv conv, const TensorIds& inputs);

}  // namespace hone::passes
