// The files of the cache. Anyone may delete the folder or damage a file in it at any time, which only costs a build.
#pragma once

#include <optional>

#include "src/base/files.h"

namespace hone::driver {

std::filesystem::path CacheFolder();

// Each file ends with the digest of the rest, which the loader of libraries does not mind.
struct CacheEntry {
  FileDescriptor file;  // While it is open, it can no longer be lost.
  std::string contents;
};
// Nothing if it is missing or damaged.
std::optional<CacheEntry> FindInCache(const std::string& name);

// These succeed too if the folder vanishes meanwhile. The second is for a file that its reader checks.
absl::Status StoreInCache(const std::string& name, absl::string_view contents);
absl::Status StoreUnsealedInCache(const std::string& name, const std::vector<absl::string_view>& pieces);

// Waits for the lock, which lasts as long as the result.
absl::StatusOr<FileDescriptor> LockInCache(const std::string& name);

// Drops what was used longest ago, but never the last, whatever its size. Files with one stem go together.
void MakeRoomInCache();

}  // namespace hone::driver
