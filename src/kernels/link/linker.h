// Shared libraries for Linux: made with no toolchain installed, and loaded into this process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "src/base/files.h"

namespace hone {

// A library names no other, so the program's own C library serves it, whether that is glibc or musl.
enum class Imports : uint8_t { kNone, kFromTheProgram };
// Here and in Load, Unavailable means that the machine ran short of something.
absl::StatusOr<std::string> LinkSharedLibrary(absl::string_view object, const std::string& soname, Imports imports);

inline bool IsElf(absl::string_view bytes) { return bytes.substr(0, 4) == "\177ELF"; }
// What a shared library for any architecture defines for others. Fails if it is truncated or damaged.
absl::StatusOr<std::vector<std::string>> ExportedSymbols(absl::string_view library);

// A shared library, loaded from memory. It stays loaded while a copy of this lives.
class LoadedLibrary {
 public:
  static absl::StatusOr<LoadedLibrary> Load(absl::string_view bytes);

  // Null if there is no such function. Valid while this object lives.
  template <typename Function>
  Function Find(const std::string& name) const {
    return reinterpret_cast<Function>(FindSymbol(name));
  }

 private:
  void* FindSymbol(const std::string& name) const;

  std::shared_ptr<void> handle_;
};

}  // namespace hone
