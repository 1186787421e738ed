// TFLite's dynamic-range layers, which have int8 weights between float32 tensors. As in LiteRT, each image, or each row
// of a dense layer, is rounded to 8 bits over its own range when the model runs.
#pragma once

#include "src/model/builder/builder.h"

namespace hone {

// As Conv in layers.h. Nothing if `weights` are not dequantized int8 constants that the integer kernels can take.
std::optional<TensorId> DynamicRangeLayer(GraphBuilder& b, op::Conv conv, TensorId x, TensorId weights,
                                          std::optional<TensorId> bias);

}  // namespace hone
