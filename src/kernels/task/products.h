// Tasks that multiply two activations. Their keys hold sizes and types, and leave out where the operands lie and what
// happens between the two products of attention.
#pragma once

#include "src/kernels/task/task.h"

namespace hone {

Task TaskOf(const op::Products& products);
absl::Status ValidateProducts(const Task& task);

// What a trial runs: dense operands, keys that lie as the queries do, and a plain softmax.
op::Products UsualProducts(const Task& task);
// Of its inputs.
std::vector<TensorType> UsualOperandTypes(const Task& task);

}  // namespace hone
