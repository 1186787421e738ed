// numpy's .npy files.
#pragma once

#include <optional>
#include <string>

#include "src/model/graph/array.h"

namespace hone {

struct NpyContents {
  std::string description;     // As ToString gives for a TensorType, also for types that hone lacks.
  std::optional<Array> array;  // Nothing for such a type.
};

struct NpyHeader {
  std::string type_name;  // As numpy spells it.
  Shape shape;
  bool fortran_order = false;
  bool big_endian = false;
  int64_t bytes = 0;  // Its own; the values follow.
};

// Enough of a file's start to hold any header.
inline constexpr int64_t kMaxNpyHeaderBytes = 1 << 17;
absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view start);

// Nothing for a type that hone lacks.
std::optional<DType> NpyType(const NpyHeader& header);

// Format versions 1 to 3, either byte order, C or Fortran order.
absl::StatusOr<NpyContents> ParseNpy(absl::string_view bytes);

void SwapByteOrder(Array& array);

std::string WriteNpy(const Array& array);

}  // namespace hone
