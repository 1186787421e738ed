// Loops whose values keep their shapes, and what recurrent layers of both formats share. Failures go to the builder.
#pragma once

#include "src/model/builder/builder.h"

namespace hone {

// What one turn gives, or a whole loop, whose results are then stacked.
struct Turn {
  TensorIds results;
  TensorIds carried;
};

// As op::Loop has them.
struct LoopInputs {
  Size turns;
  TensorIds sequences;
  TensorIds first;
  bool is_conditional = false;
};

// It is called once, and must keep the carried types.
using TurnWriter = std::function<Turn(const TensorIds& slices, const TensorIds& carried)>;

// If it fails, it gives `result_count` results all the same.
Turn AddLoop(GraphBuilder& b, const LoopInputs& inputs, size_t result_count, const TurnWriter& body);

// The steps of a recurrent layer: one for each slice of the sequences, from the last if `reverse`. It has one result,
// which is stacked in the order of the slices.
Turn Recur(GraphBuilder& b, TensorIds sequences, const TensorIds& first, bool reverse, const TurnWriter& body);

// Puts matrices of weights, [O,C], below each other. Quantized ones stay so, with a scale for each row.
TensorId StackWeights(GraphBuilder& b, const TensorIds& matrices);

}  // namespace hone
