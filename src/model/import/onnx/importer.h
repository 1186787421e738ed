// What a survey needs of the ONNX importer. session.h has the door for whole files.
#pragma once

#include "src/model/import/onnx/listing.h"

namespace hone {

// Adds a model's inputs and nodes, and no outputs. Gives the type of each value that could be an output.
absl::StatusOr<std::map<int, DType>> AddOnnxNodes(const onnx::ModelProto& model, const OnnxListing& listing,
                                                  const std::filesystem::path& path, ImportSession& session);

// Whether it is an operator that hone cannot run, and whose output has the type and the shape of its first input.
bool KeepsType(const std::string& type);

}  // namespace hone
