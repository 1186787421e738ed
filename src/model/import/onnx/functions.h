// The functions that an ONNX model defines itself.
#pragma once

#include "onnx/onnx.pb.h"
#include "src/base/status.h"

namespace hone {

// Replaces each call in the model's graph with the function's nodes, which are named "call/node".
absl::Status InlineFunctions(onnx::ModelProto& model);

}  // namespace hone
