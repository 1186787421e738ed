// Tensors with a scale and a zero point for each block of cells along one axis.
#pragma once

#include "src/model/builder/builder.h"

namespace hone {

// `parameters`, with each repeated for its block, so that they have `size` cells along `axis`.
TensorId RepeatOverBlocks(GraphBuilder& b, TensorId parameters, int64_t axis, int64_t block, const Size& size);

// Constant bytes stay as they are, behind an op::DequantizeBlocks. Anything else is spelt out. Failures go to `b`.
TensorId DequantizeBlocks(GraphBuilder& b, const op::DequantizeBlocks& blocks, TensorId x, TensorId scales,
                          TensorId zero_points);

// For Simplify: an operator that only moves the values of an op::DequantizeBlocks, done to the bytes behind it where
// the blocks stay whole. Nothing if its first input is no such node.
std::optional<TensorId> MoveBlocks(GraphBuilder& b, const Op& op, const TensorIds& inputs, const SizeList& result);

}  // namespace hone
