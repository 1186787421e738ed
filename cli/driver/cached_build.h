// Built libraries, kept by the digest of all that decides their code. Which schedules count is known only after a first
// build, so there are these files:
//
//    <key>.json                                 the keys of the model's tasks, and its metadata
//    <key and the schedules of those>.so        the library, and then the header of its weights file
//    <key and the schedules of those>.weights   its weights, if they are large
#pragma once

#include "cli/driver/compile.h"
#include "src/base/files.h"

namespace hone::driver {

struct CachedLibrary {
  FileDescriptor library = FileDescriptor();
  FileDescriptor weights = FileDescriptor();  // Not valid if they are in the library.
  ModelMetadata metadata;
};

struct CachedBuild {
  std::string key;  // A digest of all that decides the code, apart from the schedules.
  ScheduleBook book = ScheduleBook();
  CompileOptions options;
  GivenSizes sizes;
  bool batch_is_automatic = false;
  std::function<absl::StatusOr<ImportedModel>(const GivenSizes&)> import;
  // Called after a build. It fails if the key may no longer be that of the files that were read.
  std::function<absl::Status()> check_unchanged = absl::OkStatus;
};

// Of several processes that want the same library, one builds it and the others wait.
absl::StatusOr<CachedLibrary> FindOrBuild(const CachedBuild& build, const Callbacks& callbacks);

}  // namespace hone::driver
