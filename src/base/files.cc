#include "src/base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace hone {
namespace {

bool WriteAll(int fd, absl::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(fd, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(written);
  }
  return true;
}

// Appends up to `limit` bytes, stopping at the end of the file.
bool ReadUpTo(int fd, int64_t limit, std::string& contents) {
  constexpr int64_t kChunk = 1 << 16;
  while (limit > 0) {
    const size_t filled = contents.size();
    const int64_t room = std::min(limit, std::max(kChunk, static_cast<int64_t>(contents.capacity() - filled)));
    contents.resize(filled + room);
    const ssize_t got = read(fd, contents.data() + filled, room);
    contents.resize(filled + std::max<ssize_t>(got, 0));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return false;
    limit -= std::max<ssize_t>(got, 0);
  }
  return true;
}

}  // namespace

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) close(fd_);
}

absl::Status ErrnoError(absl::string_view action) {
  const int code = errno;
  return absl::Status(code == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
                      absl::StrCat(action, ": ", std::generic_category().message(code)));
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t max_bytes) {
  const std::string action = absl::StrCat("cannot read '", path.string(), "'");
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat facts = {};
  if (!file.valid() || fstat(file.get(), &facts) != 0) return ErrnoError(action);
  std::string contents;
  if (facts.st_size <= max_bytes) {
    contents.reserve(facts.st_size + (1 << 16));
    if (!ReadUpTo(file.get(), max_bytes + 1, contents)) return ErrnoError(action);
  }
  if (std::max<int64_t>(facts.st_size, std::ssize(contents)) > max_bytes) {
    return Invalid(action, ": it is too large; the limit is ", max_bytes, " bytes");
  }
  return contents;
}

absl::StatusOr<std::string> ReadFileRange(const std::filesystem::path& path, int64_t offset, int64_t length) {
  const std::string action = absl::StrCat("cannot read '", path.string(), "'");
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts = {};
  if (!file.valid() || fstat(file.get(), &facts) != 0) return ErrnoError(action);
  if (offset < 0 || offset > facts.st_size || length > facts.st_size - offset) {
    return Invalid(action, ": it is truncated; it has ", facts.st_size, " bytes, and ", length,
                   " are wanted at offset ", offset);
  }
  std::string contents;
  contents.reserve(length);
  if (lseek(file.get(), offset, SEEK_SET) < 0 || !ReadUpTo(file.get(), length, contents)) return ErrnoError(action);
  if (std::ssize(contents) != length) return Invalid(action, ": it was truncated while being read");
  return contents;
}

absl::Status CheckHoldsNoBinary(const std::filesystem::path& path, absl::string_view kind) {
  constexpr uintmax_t kBytesToJudgeBy = 1 << 20;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return absl::OkStatus();
  const auto length = static_cast<int64_t>(std::min(std::filesystem::file_size(path, ignored), kBytesToJudgeBy));
  HONE_ASSIGN_OR_RETURN(const std::string start, ReadFileRange(path, 0, length));
  if (start.find('\0') == std::string::npos) return absl::OkStatus();
  return Invalid("'", path.string(), "' exists and is no ", kind, ", so it was left untouched");
}

absl::Status WriteFile(const std::filesystem::path& path, absl::string_view contents) {
  const std::string action = absl::StrCat("cannot write '", path.string(), "'");
  std::error_code error;
  if (std::filesystem::is_other(path, error)) {  // A device or a pipe must not be replaced.
    const FileDescriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return stream.valid() && WriteAll(stream.get(), contents) ? absl::OkStatus() : ErrnoError(action);
  }
  std::filesystem::path target = std::filesystem::weakly_canonical(path, error);  // Writes through a symbolic link.
  if (error) target = path;
  if (target.has_parent_path()) std::filesystem::create_directories(target.parent_path(), error);

  const std::string draft = absl::StrCat(target.string(), ".", getpid(), ".partial");
  const FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file.valid() && WriteAll(file.get(), contents) && rename(draft.c_str(), target.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status failure = ErrnoError(action);
  unlink(draft.c_str());
  return failure;
}

absl::StatusOr<FileDescriptor> MakeMemoryFile(absl::string_view contents) {
  FileDescriptor file(memfd_create("hone", MFD_CLOEXEC));
  if (!file.valid() || !WriteAll(file.get(), contents)) return ErrnoError("cannot make a file in memory");
  return file;
}

}  // namespace hone
