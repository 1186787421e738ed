// Reads the sizes of real traffic from the user's samples.
#pragma once

#include "src/model/graph/open_axes.h"

namespace hone::driver {

// The arguments of each sample. Each .npz file is one, and so is each file of arrays in a folder. All other arguments
// together are one, as arrays.h has them.
absl::StatusOr<std::vector<std::vector<std::string>>> ListSamples(const std::vector<std::string>& arguments);

// The sample whose number of elements is the median, for GivenSizes::typical.
absl::StatusOr<std::vector<std::pair<std::string, Shape>>> FindMedianSample(const std::vector<std::string>& arguments);

}  // namespace hone::driver
