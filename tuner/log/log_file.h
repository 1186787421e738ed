// Opens a log's SQLite file, whatever this user may do in its folder.
#pragma once

#include <filesystem>

#include "tuner/log/sqlite.h"

namespace hone {

// Makes the file if it is missing.
absl::StatusOr<sqlite::Database> OpenForWriting(const std::filesystem::path& path);

// Leaves no file behind, and is safe beside a writer of any user. ATTACH takes the result's uri() while that is open.
absl::StatusOr<sqlite::Database> OpenForReading(const std::filesystem::path& path);

// For attaching a log that is open for reading to another. A write transaction locks every attached file that it could
// write to, which would make that log's owner and the reader wait for each other.
std::string ReadOnlyUri(const sqlite::Database& reader);

}  // namespace hone
