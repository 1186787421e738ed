// Files work shapes out with ordinary operators: Shape, Gather, Mul, Concat. Here those become expressions.
#pragma once

#include "src/model/builder/builder.h"

namespace hone {

// For GraphBuilder: an op::Sizes or a constant in the place of a node whose few integers all follow from sizes.
std::optional<TensorId> FoldArithmeticOnSizes(GraphBuilder& b, const Op& op, const TensorIds& inputs,
                                              const std::vector<TensorType>& outputs);

// The values of a tensor that gives a node its sizes. Each that does not follow from other sizes becomes a symbol,
// which a node defines when the model runs.
SizeList ReadSizes(GraphBuilder& b, TensorId tensor);

}  // namespace hone
