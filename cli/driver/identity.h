// What a cache of built libraries needs to know of a file, found without importing it.
#pragma once

#include "cli/driver/compile.h"

namespace hone::driver {

struct Identity {
  // Of the file, with the external data that it names.
  std::string sha256;
  // If the file is a library from `hone build`, the name that starts its symbols. The rest is then empty.
  std::optional<std::string> library_name;

  // A digest of all that decides the code of a build, apart from the sizes and the schedules.
  std::string key;
  // Changes whenever one of the model's files is written, even if its contents then come back.
  std::string stamp;
};

absl::StatusOr<Identity> Identify(const std::string& path, const CompileOptions& options);

}  // namespace hone::driver
