// The user's arrays, as --input and --expect name them: X.npy, NAME=X.npy or X.npz.
#pragma once

#include "src/model/arrays/array_names.h"
#include "src/model/arrays/npy.h"
#include "src/model/graph/graph.h"

namespace hone::driver {

struct GivenArray {
  std::string place;  // For messages.
  NpyContents contents;
};

struct GivenArrays {
  std::vector<ArrayName> names;
  std::vector<GivenArray> arrays;

  // For each port, its array or null. `flag` and `kind` are for messages, as in "--input" and "input". Fails if an
  // array is for no port, unless it is from an archive.
  absl::StatusOr<std::vector<const GivenArray*>> Match(const std::vector<Port>& of_model, const char* flag,
                                                       const char* kind) const;
};

absl::StatusOr<GivenArrays> ReadArrays(const std::vector<std::string>& arguments);

}  // namespace hone::driver
