// Which channels must be divided by the same factor, for the integer nodes between layers to stay right.
#pragma once

#include "src/quantize/rounding/plan.h"

namespace hone::quantize {

// Tensors that integer nodes join. A sum gives both sides the same channels, and a concatenation puts them side by
// side:
//
//   a: 0 1 2                 c: 3 4
//   a + b, and b: 0 1 2      concat(a, c): 0 1 2 3 4
struct LinkedChannels {
  int64_t count = 0;
  std::map<TensorId, IntList> numbers;  // For each channel of each tensor, from 0 to `count`.
};

// Leaves out the tensors whose channels an integer node mixes up, as a reshape may, and all that are linked to those.
// REQUIRES: the plan has the sparing style.
std::vector<LinkedChannels> LinkChannels(const Graph& graph, const QuantizationPlan& plan);

}  // namespace hone::quantize
