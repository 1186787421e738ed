// numpy's .npy files.
#pragma once

#include <optional>
#include <string>

#include "src/graph/array.h"

namespace hone {

struct NpyContents {
  std::string description;     // As ToString gives for a TensorType, also for types that hone lacks.
  std::optional<Array> array;  // Nothing for such a type.
};

// Format versions 1 to 3, either byte order, C or Fortran order.
absl::StatusOr<NpyContents> ParseNpy(absl::string_view bytes);

std::string WriteNpy(const Array& array);

}  // namespace hone
