// The right class of each sample.
#pragma once

#include <filesystem>

#include "src/model/graph/tensor_type.h"

namespace hone::quantize {

// From an .npy file of numbers or of one-hot rows, or from text with white space or commas between the numbers.
absl::StatusOr<std::vector<int64_t>> ReadLabels(const std::filesystem::path& path);

}  // namespace hone::quantize
