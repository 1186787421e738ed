// What a cache of built libraries needs to know of a file, found without importing it.
#pragma once

#include "cli/driver/compile.h"
#include "cli/driver/models.h"

namespace hone::driver {

struct Identity {
  // Of the file, with the external data that it names.
  std::string sha256;
  int64_t bytes = 0;  // Of the same files.
  // If the file is a library from `hone build`, the name that starts its symbols. The rest is then empty.
  std::optional<std::string> library_name;

  // A digest of all that decides the code of a build, apart from the sizes and the schedules.
  std::string key;
  // Changes whenever one of the model's files is written, even if its contents then come back.
  std::string stamp;
  // The lock file's line for each task that has a record for these CPUs and threads, whichever model it is from.
  std::map<std::string, std::string> schedules;
};

absl::StatusOr<Identity> Identify(const ModelFile& file, const CompileOptions& options, const Callbacks& callbacks);

}  // namespace hone::driver
