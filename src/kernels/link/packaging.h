// An object file into the libraries of its platform, with no toolchain or SDK installed.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "src/base/status.h"
#include "src/kernels/target/target.h"

namespace hone {

struct ObjectFile {
  std::string bytes;
  // Symbols, as the platform spells them. Besides its imports, code may call the functions that copy and fill memory.
  std::set<std::string> exports;
  std::set<std::string> imports;
};

struct LibraryFile {
  std::string name;
  std::string bytes;
};

struct Libraries {
  LibraryFile static_library;
  LibraryFile shared_library;
  std::optional<LibraryFile> import_library;  // What a program on Windows links, to use the shared one.
};

// Unlike the static library's, this file name differs on each platform.
std::string SharedLibraryName(const std::string& name, Platform platform);

// The same object gives the same bytes. Fails if it calls a function that the platform is not known to have.
absl::StatusOr<Libraries> PackageObject(const ObjectFile& object, const std::string& name, const Target& target);

}  // namespace hone
