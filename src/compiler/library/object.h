// Programs into one object file: their kernels and tables, the constants, the runtime, and the C interface.
#pragma once

#include "src/compiler/library/description.h"
#include "src/compiler/program/program.h"
#include "src/kernels/link/packaging.h"

namespace hone {

struct ObjectOptions {
  std::string name;
  int threads = 1;
  // Its constants lie in a file of their own. Those that are too large for a library always do.
  bool weights_outside = false;
  // Also export NAME_run_observed, which is NAME_run_sized with a runtime::RunMode and a runtime::Observer.
  bool export_observed_run = false;
};

struct ObjectData {
  std::string constants;                          // Empty if they lie outside.
  std::optional<runtime::WeightsHeader> outside;  // That of their file, if they do.
  std::string messages;
};

// `programs` are for one architecture and platform. Of two for equal CPUs, the library takes the first.
absl::StatusOr<ObjectFile> CompileObject(const Description& description, const std::vector<Program>& programs,
                                         ObjectData data, const ObjectOptions& options);

// Enough for any of them, at any size.
int64_t WorkspaceBytes(const std::vector<Program>& programs);

}  // namespace hone
