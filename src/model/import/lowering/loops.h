// What recurrent layers of both formats share. Failures go to the builder.
#pragma once

#include "src/model/builder/builder.h"

namespace hone {

struct Turn {
  TensorId result = kNoTensor;
  TensorIds carried;
};

// Runs `body` on each slice of the sequences, [turns,...], from the last if `reverse`. Gives the results, one for each
// slice and in their order, and the last carried values. `body` is called once, and must keep the carried types.
Turn Loop(GraphBuilder& b, TensorIds sequences, const TensorIds& first, bool reverse,
          const std::function<Turn(const TensorIds& slices, const TensorIds& carried)>& body);

// Puts matrices of weights, [O,C], below each other. Quantized ones stay so, with a scale for each row.
TensorId StackWeights(GraphBuilder& b, const TensorIds& matrices);

}  // namespace hone
