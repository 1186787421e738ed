// The values of an .npy file, or of a member of an .npz file, a part at a time.
#pragma once

#include <filesystem>

#include "src/model/arrays/archive.h"
#include "src/model/arrays/npy.h"

namespace hone::quantize {

class ArrayStream {
 public:
  // A file's one array, which has no name, or those of an archive. The contents tell which it is.
  static absl::StatusOr<std::vector<ArrayStream>> OpenAll(const std::filesystem::path& path);

  const std::string& name() const { return source_.name; }
  // An archive may hold arrays that hone cannot read, beside those that it needs.
  const absl::Status& usable() const { return usable_; }
  const Shape& shape() const { return header_.shape; }
  // The next `count` values. Floats of any width become float32.
  absl::StatusOr<Array> Read(int64_t count);

 private:
  absl::Status ReadHeader();

  ArraySource source_;
  absl::Status usable_;
  NpyHeader header_;
  DType stored_ = DType::kFloat32;
  std::string unread_;  // What came with the header.
};

}  // namespace hone::quantize
