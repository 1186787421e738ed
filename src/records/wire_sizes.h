// The sizes that a user gives, in a job's options.
#pragma once

#include "hone/v1/farm.pb.h"
#include "src/model/graph/open_axes.h"

namespace hone {

void WriteSizes(const GivenSizes& sizes, v1::JobOptions& options);
// Validates them.
absl::StatusOr<GivenSizes> ReadSizes(const v1::JobOptions& options);

}  // namespace hone
