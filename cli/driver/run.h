// Runs a model once on the user's arrays, and writes or checks its outputs.
#pragma once

#include "cli/driver/compile.h"
#include "cli/driver/models.h"

namespace hone::driver {

// A value may be `absolute` from the expected one, and a float also `relative` times that.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

struct RunOptions {
  ModelFile model;
  CompileOptions compile;
  // Both as in arrays.h. Not every output needs an expected one.
  std::vector<std::string> inputs;
  std::vector<std::string> expected;
  Tolerance tolerance;
  std::optional<std::string> output_dir;
  bool reference = false;        // Use the scalar interpreter, and ignore `compile`.
  std::optional<uint64_t> seed;  // Of the noise.
};

struct Difference {
  double largest = 0;      // Infinite if only one side of some pair is a NaN.
  int64_t mismatches = 0;  // Values beyond the tolerance.
};

struct RunOutput {
  std::string name;
  std::optional<std::string> file;
  Array values;
  std::optional<Difference> difference;  // From the expected array, if there is one.
};

// Writes output_0.npy and so on, all or none. Fails if an expected array has another type or shape.
absl::StatusOr<std::vector<RunOutput>> Run(const RunOptions& options, const Callbacks& callbacks);

}  // namespace hone::driver
