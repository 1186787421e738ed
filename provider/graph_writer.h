// Writes the graph that onnxruntime shows a provider as an ONNX file. That graph has been optimized a little, and has
// most of the session's options applied, so it is not the user's file.
#pragma once

#include <filesystem>
#include <map>

#include "provider/ort.h"

namespace hone::provider {

inline constexpr const char* kModelFile = "model.onnx";
inline constexpr const char* kWeightsFile = "weights";  // Its external data, so that it has no limit on its size.

// The file has the nodes in the order of GetNodes.
void WriteGraph(const Ort::ConstGraph& graph, const std::filesystem::path& folder);

using Constants = std::map<std::string, Ort::ConstValue>;

// Writes an ONNX model again, with these in the place of all the initializers of its main graph.
void WriteWithConstants(const std::string& old_model, const Constants& constants, const std::filesystem::path& folder);

}  // namespace hone::provider
