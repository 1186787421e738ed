// Programs into one object file: their kernels and tables, the constants, the runtime, and the C interface.
#pragma once

#include "src/compiler/library/description.h"
#include "src/compiler/program/program.h"

namespace hone {

struct ObjectOptions {
  std::string name;
  int threads = 1;
  // Also export NAME_run_observed, which is NAME_run_sized with a runtime::RunMode and a runtime::Observer.
  bool export_observed_run = false;
};

struct ObjectFile {
  std::string bytes;
  // A library that defines, and does no more, what the object takes from libc. Linking against it needs no toolchain.
  std::string libc_stub;
};

// `programs` are for one architecture. Of two for equal CPUs, the library takes the first.
absl::StatusOr<ObjectFile> CompileObject(const Description& description, const std::vector<Program>& programs,
                                         std::string constants, const ObjectOptions& options);

// Enough for any of them, at any size.
int64_t WorkspaceBytes(const std::vector<Program>& programs);

}  // namespace hone
