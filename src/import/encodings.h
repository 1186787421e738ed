// How files store values, among them those of types that hone does not compute in.
#pragma once

#include "src/graph/array.h"

namespace hone {

// The floats are read as float32. Nibbles are read as bytes, the low half of each first.
enum class Encoding : uint8_t { kPlain, kFloat16, kFloat64, kNibbles };

int64_t StoredBytes(const TensorType& type, Encoding encoding);

// REQUIRES: there are StoredBytes of them.
Array Decode(const TensorType& type, Encoding encoding, absl::string_view bytes);

}  // namespace hone
