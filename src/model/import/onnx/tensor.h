// Reads the values of an ONNX tensor, wherever and however the file stores them.
#pragma once

#include <filesystem>

#include "src/model/import/lowering/element_type.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace hone {

struct OnnxTensor {
  ElementType type;
  Array values;
};

// `model` is the file that the tensor is in.
absl::StatusOr<OnnxTensor> ReadOnnxTensor(const onnx::TensorProto& tensor, const std::filesystem::path& model);
absl::StatusOr<OnnxTensor> ReadOnnxTensor(const onnx::SparseTensorProto& tensor, const std::filesystem::path& model);

}  // namespace hone
