// Divides an ONNX model between hone and its host, onnxruntime.
//
// It goes in waves. A part is all that hone can run of what is left, without waiting for the host. The host then takes
// the nodes that hone has refused, and their results are inputs of the next wave. So no path leaves a part and returns.
//
//    input --> a --> b --> [refused] --> d --> e --> output        a, b and c are one part,
//              |                         ^                        and d and e another.
//              +--> c -------------------+
#pragma once

#include "src/model/import/import.h"

namespace hone {

// Each is a library to build and to load.
inline constexpr int kMaxParts = 100;

struct SplitOptions {
  GivenSizes sizes;
  // Whether this is the user's file, and not the graph that onnxruntime has prepared. It may then lack inner shapes.
  bool is_as_saved = false;
  // Whether to take parts that are too small to gain.
  bool takes_scraps = false;
};

struct ModelPart {
  std::string file;  // An ONNX model, whose external data are those of the whole.
  GivenSizes sizes;
  std::vector<int> nodes;  // The places in the main graph of those that the host no longer runs.
};

struct SplitModel {
  std::vector<ModelPart> parts;
  int64_t node_count = 0;
  std::vector<std::string> refusals;  // For each node that hone has refused, its name and the cause.
  std::vector<std::string> guesses;   // For each shape that is not known.
};

// `path` is where the bytes came from, for external data.
absl::StatusOr<SplitModel> SplitOnnx(const std::string& bytes, const std::filesystem::path& path,
                                     const SplitOptions& options);

}  // namespace hone
