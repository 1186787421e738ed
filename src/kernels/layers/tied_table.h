// A language model often looks its tokens up in the weights of its last layer. Those are then stored once, as that
// layer packs them, and the lookup gathers each row from there.
#pragma once

#include "src/kernels/parts/writer.h"

namespace hone {

// Nothing unless each row of the table is a filter of the weights, perhaps with a number added to each byte. It gives
// that number, or 0 for float32.
std::optional<int64_t> ShiftFromWeights(const Array& table, const Array& weights);

// A gather along the first axis of such a table. Operands: the packed weights, the indices, and the result.
KernelCode MakeTiedLookup(const TensorType& table, const TensorType& indices, const WeightPlaces& weights,
                          int64_t shift);

}  // namespace hone
