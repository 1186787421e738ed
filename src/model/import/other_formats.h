// Files that people mistake for a model that hone reads. Each refusal gives the lines that convert the file.
#pragma once

#include "src/base/status.h"

namespace hone {

// Goes by marks that no ONNX file has.
absl::Status CheckForOtherFormats(absl::string_view bytes);
// TensorFlow's protobufs have no mark, so this is for a file that has failed as ONNX.
absl::Status CheckForTensorFlowGraph(absl::string_view bytes);
absl::Status RefuseFolder(bool is_saved_model);

}  // namespace hone
