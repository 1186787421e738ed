// From the bytes of an ONNX file to its message.
#pragma once

#include "onnx/onnx.pb.h"
#include "src/base/status.h"

namespace hone {

// Too many nodes are refused before any is parsed, since a parsed node takes a hundred times the memory.
absl::Status ParseOnnxFile(const std::string& bytes, onnx::ModelProto& model);

}  // namespace hone
