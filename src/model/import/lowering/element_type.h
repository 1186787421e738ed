// The element types of files. hone holds some in a wider type, and keeps their values to those of the narrow one.
#pragma once

#include "src/model/builder/builder.h"

namespace hone {

struct ElementType {
  DType held = DType::kFloat32;
  enum Narrowing : uint8_t { kNone, kFloat16, kBFloat16, kFourBits, kTwoBits } narrowing = kNone;

  int64_t bits() const;
  std::string name() const;
  bool is_narrow_integer() const { return narrowing == kFourBits || narrowing == kTwoBits; }
  // Of an integer type.
  int64_t lowest() const;
  int64_t highest() const;
  bool operator==(const ElementType&) const = default;
};

inline constexpr ElementType kFloat16Type = {DType::kFloat32, ElementType::kFloat16};

// The type of the caller's buffer, if an input or output can have this one.
absl::StatusOr<DType> PortType(ElementType type);

// Integers of less than a byte are packed, the lowest bits first.
int64_t StoredBytes(ElementType type, int64_t elements);
// REQUIRES: there are StoredBytes of them.
Array Decode(ElementType type, const Shape& shape, absl::string_view bytes);

// A narrow float is rounded, and a narrow integer wraps around.
TensorId CastTo(GraphBuilder& b, TensorId x, ElementType type);
// The same for a node's result, but that values which the node only moved from `inputs` are left alone.
TensorId CastResult(GraphBuilder& b, TensorId result, ElementType type, const TensorIds& inputs);
// It saturates at the ends of `type`, an integer of at most 32 bits.
TensorId QuantizeTo(GraphBuilder& b, TensorId x, const Quantization& quantization, ElementType type);

}  // namespace hone
