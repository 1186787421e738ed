// Opens a file as a hone log. docs/log.md describes the schema.
#pragma once

#include <filesystem>

#include "tuner/log/sqlite.h"

namespace hone {

enum class LogAccess : uint8_t {
  kRead,    // NotFound if the file is missing.
  kModify,  // Likewise.
  kCreate,
};

// A file that is not a hone log, or is from a newer hone, is refused and left untouched.
absl::StatusOr<sqlite::Database> OpenLogFile(const std::filesystem::path& path, LogAccess access);

}  // namespace hone
