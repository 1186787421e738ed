// The files that an ONNX model keeps weights in. A model must not make hone read, or upload, any other file.
#pragma once

#include <filesystem>
#include <vector>

#include "src/base/status.h"

namespace onnx {
class ModelProto;
}

namespace hone {

// Whether a path, as it is spelt, leads nowhere but down from the folder that it starts in.
bool StaysInFolder(const std::filesystem::path& path);

// The real file at `location`, relative to the model's folder. If `model` is a symbolic link, the folder that it points
// into counts too, as in a model hub's cache. A link that leads out of both is refused.
absl::StatusOr<std::filesystem::path> FindExternalData(const std::filesystem::path& model,
                                                       const std::filesystem::path& location);

// The locations that a model names, wherever it has the tensors: in initializers, attributes, functions or subgraphs.
std::vector<std::string> ExternalDataLocations(const onnx::ModelProto& model);
// None for a file that cannot be read as ONNX.
std::vector<std::string> ExternalDataLocations(const std::string& model_bytes);

}  // namespace hone
