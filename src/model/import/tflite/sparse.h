// TFLite's sparse tensors.
#pragma once

#include "src/model/graph/array.h"
#include "src/model/import/tflite/options.h"

namespace hone {

// Puts the stored `values` in their places among zeros. REQUIRES: the shape is within limits.
absl::StatusOr<Array> Densify(const tfl::Sparsity& sparsity, const Array& values, const Shape& shape);

}  // namespace hone
