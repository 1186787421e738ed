// The operators that importers write, as lists of numbers.
#pragma once

#include "hone/v1/structure.pb.h"
#include "src/model/graph/ops.h"

namespace hone::structure {

// Scales and zero points that differ between channels are replaced, since they follow from the weights. Fails for what
// only passes write.
absl::StatusOr<v1::ModelStructure::Operator> WriteOperator(Op op);

// Enumerators are in range. CheckOperator does the rest.
absl::StatusOr<Op> ReadOperator(const v1::ModelStructure::Operator& written);

}  // namespace hone::structure
