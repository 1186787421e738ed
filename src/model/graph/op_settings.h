// The first half of InferTypes: whether an operator's settings are in range, and it has as many inputs as it takes.
#pragma once

#include "src/model/graph/ops.h"

namespace hone {

// It takes any settings and types, since a worker gets them from another machine. Of the operators and fields that only
// passes make, it checks the inputs alone.
absl::Status CheckSettings(const Op& op, const std::vector<TensorType>& inputs);

}  // namespace hone
