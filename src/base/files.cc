#include "src/base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <list>
#include <optional>
#include <system_error>

#include "src/base/memory.h"
#include "src/base/text.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

bool WriteAll(int fd, absl::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(fd, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(written);
  }
  return true;
}

bool WritePieces(int fd, const std::vector<absl::string_view>& pieces) {
  return std::ranges::all_of(pieces, [&](absl::string_view piece) { return WriteAll(fd, piece); });
}

// Appends up to `limit` bytes, stopping at the end of the file.
bool ReadUpTo(int fd, int64_t limit, std::string& contents) {
  constexpr int64_t kChunk = 1 << 16;
  while (limit > 0) {
    const size_t filled = contents.size();
    const int64_t room = std::min(limit, kChunk);
    contents.resize(filled + room);
    const ssize_t got = read(fd, contents.data() + filled, room);
    contents.resize(filled + std::max<ssize_t>(got, 0));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return false;
    limit -= std::max<ssize_t>(got, 0);
  }
  return true;
}

// Where writing to `path` ends up. A symbolic link counts even if it points at nothing yet. Nothing for what
// must not be replaced: a device, a pipe, or a descriptor such as /dev/stdout.
std::optional<fs::path> Destination(fs::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code ignored;
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path, ignored); ++links) {
    if (fs::equivalent(path.parent_path(), "/proc/self/fd", ignored)) return std::nullopt;
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return fs::is_other(path, ignored) ? std::nullopt : std::optional(path);
}

// The next contents of a file, under another name in its folder. They go with this object unless they were put in
// place.
class Draft {
 public:
  explicit Draft(const OutputFile& file)
      : pieces_(file.pieces),
        mode_(file.is_executable ? 0777 : 0666),
        action_(absl::StrCat("cannot write '", file.path.string(), "'")) {
    const std::optional<fs::path> destination = Destination(file.path);
    is_stream_ = !destination;
    target_ = destination.value_or(file.path);
  }
  Draft(const Draft&) = delete;
  ~Draft() {
    if (!name_.empty()) unlink(name_.c_str());
  }

  absl::Status Write() {
    static std::atomic<int> drafts = 0;
    if (is_stream_) return absl::OkStatus();
    std::error_code ignored;
    if (fs::is_directory(target_, ignored)) return Invalid(action_, ": it is a folder");
    fs::create_directories(target_.parent_path(), ignored);
    name_ = target_.parent_path() / absl::StrCat(".hone-", getpid(), "-", drafts++, ".partial");
    unlink(name_.c_str());  // A process with the same id may have been killed here.
    const FileDescriptor file(open(name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_));
    if (struct stat old = {}; file.valid() && stat(target_.c_str(), &old) == 0) fchmod(file.get(), old.st_mode & 0777);
    // Without the sync, a power cut could leave the new name on an empty file.
    const bool written =
        file.valid() && WritePieces(file.get(), pieces_) && (fdatasync(file.get()) == 0 || errno == EINVAL);
    return written ? absl::OkStatus() : ErrnoError(action_);
  }

  absl::Status PutInPlace() {
    if (is_stream_) {
      const FileDescriptor stream(open(target_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
      return stream.valid() && WritePieces(stream.get(), pieces_) ? absl::OkStatus() : ErrnoError(action_);
    }
    if (rename(name_.c_str(), target_.c_str()) != 0) return ErrnoError(action_);
    name_.clear();
    return absl::OkStatus();
  }

 private:
  std::vector<absl::string_view> pieces_;
  mode_t mode_;
  std::string action_;
  bool is_stream_;
  fs::path target_;
  fs::path name_;
};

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

absl::StatusOr<std::shared_ptr<char>> ReadFileRange(const std::filesystem::path& path, int64_t offset, int64_t length) {
  const std::string action = absl::StrCat("cannot read '", path.string(), "'");
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts = {};
  if (!file.valid() || fstat(file.get(), &facts) != 0) return ErrnoError(action);
  if (offset < 0 || offset > facts.st_size || length > facts.st_size - offset) {
    return Invalid(action, ": it is truncated; it has ", facts.st_size, " bytes, and ", length,
                   " are wanted at offset ", offset);
  }
  std::shared_ptr<char> contents = AllocateZeros(length);
  for (int64_t filled = 0; filled < length;) {
    const ssize_t got = pread(file.get(), contents.get() + filled, length - filled, offset + filled);
    if (got == 0) return Invalid(action, ": it was truncated while being read");
    if (got < 0 && errno != EINTR) return ErrnoError(action);
    filled += std::max<ssize_t>(got, 0);
  }
  return contents;
}

absl::StatusOr<FileDigest> DigestOfFile(const std::filesystem::path& path, absl::string_view word_to_find) {
  constexpr int64_t kPartBytes = 256 << 10;
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  FileDigest result;
  std::string digests;
  std::string part;  // It starts with the end of the last, in case the word lies across both.
  for (int64_t added = kPartBytes; added == kPartBytes; result.bytes += added) {
    const size_t kept = std::min(part.size(), word_to_find.size());
    part.erase(0, part.size() - kept);
    if (!file.valid() || !ReadUpTo(file.get(), kPartBytes, part))
      return ErrnoError(absl::StrCat("cannot read '", path.string(), "'"));
    added = static_cast<int64_t>(part.size() - kept);
    digests += Sha256(part);
    result.has_word |= memmem(part.data(), part.size(), word_to_find.data(), word_to_find.size()) != nullptr;
  }
  result.digest = Sha256(digests);
  return result;
}

bool WouldReplace(const std::filesystem::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && Destination(path);
}

absl::Status CheckReplaceable(const std::filesystem::path& path, absl::string_view kind,
                              const std::function<bool(const std::string&)>& is_of_kind) {
  if (!WouldReplace(path)) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(const std::string contents, ReadFile(path));
  if (contents.empty() || is_of_kind(contents)) return absl::OkStatus();
  return Invalid("'", path.string(), "' exists and is no ", kind,
                 ", so it was left untouched. Name another file, or delete this one");
}

absl::Status WriteFile(const std::filesystem::path& path, absl::string_view contents) {
  return WriteFiles({{path, {contents}}});
}

absl::Status WriteFiles(const std::vector<OutputFile>& files) {
  std::list<Draft> drafts;
  for (const OutputFile& file : files) HONE_RETURN_IF_ERROR(drafts.emplace_back(file).Write());
  for (Draft& draft : drafts) HONE_RETURN_IF_ERROR(draft.PutInPlace());
  return absl::OkStatus();
}

absl::StatusOr<FileDescriptor> MakeMemoryFile(absl::string_view contents) {
  FileDescriptor file(memfd_create("hone", MFD_CLOEXEC));
  if (!file.valid() || !WriteAll(file.get(), contents)) return ErrnoError("cannot make a file in memory");
  return file;
}

absl::StatusOr<FileDescriptor> MakeTemporaryFile(const std::vector<absl::string_view>& pieces) {
  // /tmp is often in memory.
  const char* chosen = secure_getenv("TMPDIR");
  const char* folder = chosen != nullptr ? chosen : "/var/tmp";
  FileDescriptor file(open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600));
  if (file.valid() && WritePieces(file.get(), pieces)) return file;
  return ErrnoError(absl::StrCat("cannot write a temporary file in '", folder, "', which TMPDIR changes"));
}

}  // namespace hone
