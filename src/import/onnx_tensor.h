// Reads the values of an ONNX tensor, wherever and however the file stores them.
#pragma once

#include <filesystem>

#include "src/graph/array.h"

namespace onnx {
class TensorProto;
}

namespace hone {

// 16-bit and 64-bit floats become float32, and 4-bit integers become 8-bit ones. `model` is the file that it is in.
absl::StatusOr<Array> ReadOnnxTensor(const onnx::TensorProto& tensor, const std::filesystem::path& model);

}  // namespace hone
