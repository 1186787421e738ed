// From a tensor of weights to a few figures, and from those to other weights of the same class.
#pragma once

#include "hone/v1/structure.pb.h"
#include "src/model/graph/array.h"

namespace hone::structure {

using Summary = v1::ModelStructure::Constant::Summary;

// Infinities and NaN count as 0.
Summary Summarize(const Array& values);

// REQUIRES: the type is within the limits.
absl::StatusOr<Array> MakeUpValues(const TensorType& type, const Summary& summary, uint64_t seed);

}  // namespace hone::structure
