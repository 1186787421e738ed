// Local rewrites that GraphBuilder applies to each new node. None changes a value.
#pragma once

#include "src/model/builder/builder.h"

namespace hone {

// Drops nodes that do nothing, joins reshapes and transposes in a row, and lets an operator that only moves or picks
// values work on the integers behind a Dequantize. Gives the node's result, or nothing if the node must be added.
std::optional<TensorId> Simplify(GraphBuilder& b, const Op& op, const TensorIds& inputs,
                                 const std::vector<TensorType>& outputs);

// Whether the operator's output is its first input.
bool DoesNothing(const Op& op, const TensorType& in, const TensorType& out);

// Whether each output element is one of the elements of the operator's data inputs: the first input, all of a Concat's,
// and a Pad's filling. Such an operator commutes with any map that keeps order.
bool OnlyPicksValues(const Op& op);
bool IsDataInput(const Op& op, size_t index);

}  // namespace hone
