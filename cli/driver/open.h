// From a model to libraries that a running program can load: for Python's sessions, and for onnxruntime's provider.
#pragma once

#include "cli/driver/cached_build.h"
#include "src/model/import/parts/split.h"

namespace hone::driver {

struct OpenRequest {
  ModelFile model;
  std::string sizes_text;  // It differs wherever the sizes do.
  bool batch_is_automatic = false;
  CompileOptions compile;
};

struct OpenedModel {
  std::string sha256;  // Of the file, with its external data.
  // If the file is a library itself, the name that starts its symbols. There is then nothing in `built`.
  std::optional<std::string> library_name;
  CachedLibrary built;
};

absl::StatusOr<OpenedModel> OpenModel(const OpenRequest& request, const Callbacks& callbacks);

struct OpenedParts {
  SplitModel split;  // Without the parts that failed to build, each of which has had a notice.
  std::vector<CachedLibrary> built;
};

// The model is a graph that the provider has written, in files that nothing else touches.
absl::StatusOr<OpenedParts> OpenParts(const OpenRequest& request, bool takes_scraps, const Callbacks& callbacks);

}  // namespace hone::driver
