// Whole-file input and output.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "src/base/status.h"

namespace hone {

// Reads a regular file or a pipe. Refuses more than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t max_bytes = INT32_MAX);

// Reads exactly `length` bytes at `offset`, into memory from AllocateZeros.
absl::StatusOr<std::shared_ptr<char>> ReadFileRange(const std::filesystem::path& path, int64_t offset, int64_t length);

// Of a file of any size, which it reads in parts. It equals no Sha256 of the whole contents.
struct FileDigest {
  std::string digest;
  int64_t bytes = 0;
  bool has_word = false;
};
absl::StatusOr<FileDigest> DigestOfFile(const std::filesystem::path& path, absl::string_view word_to_find = "");

// Writes under another name and renames, so that `path` appears whole or not at all. Makes missing folders.
// A device or a pipe is written as it is.
absl::Status WriteFile(const std::filesystem::path& path, absl::string_view contents);

// For files that belong together: none is put in place until all have been written.
struct OutputFile {
  std::filesystem::path path;
  std::vector<absl::string_view> pieces;  // Of its contents.
  bool is_executable = false;             // A file that it replaces keeps its own mode.
};
absl::Status WriteFiles(const std::vector<OutputFile>& files);

// Whether writing to the path would replace a file, and not make one or go to a device, a pipe or a descriptor.
bool WouldReplace(const std::filesystem::path& path);

// For a file that is about to be replaced: a slip of the hand must not cost a log, a model or anything else. It passes
// if there is no file, or an empty one, or one whose contents are of the `kind` that is to be written.
absl::Status CheckReplaceable(const std::filesystem::path& path, absl::string_view kind,
                              const std::function<bool(const std::string& contents)>& is_of_kind);

// Closes a file descriptor when it goes out of scope.
class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  // A path that opens the same file for as long as this object lives.
  std::string Path() const { return absl::StrCat("/proc/self/fd/", fd_); }

 private:
  int fd_;
};

// A file that exists only in memory, so that nothing is left behind if the process is killed.
absl::StatusOr<FileDescriptor> MakeMemoryFile(absl::string_view contents);

// The same for contents that may be too large for that. It has no name, and lies in $TMPDIR or else in /var/tmp.
absl::StatusOr<FileDescriptor> MakeTemporaryFile(const std::vector<absl::string_view>& pieces);

// "`action`: " and the text of errno.
absl::Status ErrnoError(absl::string_view action);

}  // namespace hone
