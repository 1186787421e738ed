// numpy's .npy and .npz files, as sources of bytes.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "src/base/status.h"

namespace hone {

// The bytes of one .npy file.
struct ArraySource {
  std::string name;  // Empty unless it is a member of an archive.
  // Gives fewer bytes than asked for only at the end.
  std::function<absl::StatusOr<std::string>(int64_t bytes)> read;
};

// The contents tell which kind of file it is.
absl::StatusOr<std::vector<ArraySource>> OpenArrayFile(const std::filesystem::path& path);

}  // namespace hone
