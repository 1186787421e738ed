// The operators that importers write, as messages.
#pragma once

#include "src/model/graph/ops.h"
#include "src/model/structure/sizes.h"

namespace hone::structure {

// Scales and zero points that differ between channels are replaced, since they follow from the weights. Fails for what
// only passes write.
absl::StatusOr<v1::Operator> WriteOperator(Op op, SizeWriter& sizes);

// Enumerators are in range. InferTypes checks the rest.
absl::StatusOr<Op> ReadOperator(const v1::Operator& written, const SizeReader& sizes);

}  // namespace hone::structure
