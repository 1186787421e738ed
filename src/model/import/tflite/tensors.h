// The types, values and scales of a TFLite file's tensors.
#pragma once

#include "src/model/import/tflite/file.h"

namespace hone {

class TfliteTensors {
 public:
  // The arguments must outlive it.
  TfliteTensors(const TfliteFile& file, GraphBuilder& builder) : file_(file), b_(builder) {}

  const tfl::Tensor& At(int value) const { return *file_.values[value].tensor; }
  bool IsResource(int value) const;
  bool IsComplex(int value) const;
  // Also fails if the tensor has a field that hone does not read.
  absl::StatusOr<ElementType> TypeOf(int value) const { return TypeOf(At(value)); }
  // Nothing if the file has no values for it.
  absl::StatusOr<std::optional<Array>> Constant(int value) { return Constant(At(value)); }

  // These report failures to the builder.

  // Nothing unless it has one scale, or one for each index along an axis, and at most 32 bits.
  std::optional<Quantization> QuantizationOf(int value, const TensorType& type);
  bool HasBlocks(int value) const;
  TensorId DequantizedBlocks(int value, TensorId stored);

 private:
  static absl::StatusOr<ElementType> TypeOf(const tfl::Tensor& tensor);
  absl::StatusOr<std::optional<Array>> Constant(const tfl::Tensor& tensor);
  absl::StatusOr<absl::string_view> BufferOf(const tfl::Tensor& tensor) const;
  TensorId BlockParameters(int value, int64_t index, const Shape& shape);

  const TfliteFile& file_;
  GraphBuilder& b_;
  // By buffer, type and count, since tensors may share a buffer.
  std::map<std::tuple<uint32_t, int, int64_t>, Array> decoded_;
};

}  // namespace hone
