#include "tuner/log/log_file.h"

#include <sqlite3.h>
#include <unistd.h>

#include <atomic>

#include "absl/strings/str_replace.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr int kAttempts = 20;
constexpr const char* kReader = "?mode=ro";
constexpr const char* kReaderThatMayWrite = "?mode=rw";

absl::StatusOr<sqlite::Database> Open(const std::string& uri, const fs::path& path) {
  return sqlite::Database::Open(uri, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, path.string());
}

std::string FileUri(const fs::path& path) {
  std::error_code ignored;
  return "file://" +
         absl::StrReplaceAll(fs::absolute(path, ignored).string(), {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
}

// Changes whenever a writer has been at the log.
std::string Stamp(const std::string& file) {
  std::string stamp;
  std::error_code ignored;
  for (const char* suffix : {"", "-wal", "-shm"}) {
    absl::StrAppend(&stamp, fs::file_size(file + suffix, ignored), " ",
                    fs::last_write_time(file + suffix, ignored).time_since_epoch().count(), " ");
  }
  return stamp;
}

// It takes no locks, so the copy is sound only if nobody wrote meanwhile.
absl::StatusOr<sqlite::Database> CopyIntoMemory(const fs::path& path, bool has_write_ahead_log) {
  static std::atomic<int64_t> copies = 0;
  const char* options = has_write_ahead_log ? "?mode=ro&vfs=unix-none" : "?immutable=1";
  HONE_ASSIGN_OR_RETURN(sqlite::Database source, Open(FileUri(path) + options, path));
  // The index of the write-ahead log then goes to the heap, and not to a file.
  HONE_RETURN_IF_ERROR(source.Script("PRAGMA locking_mode = EXCLUSIVE"));
  HONE_ASSIGN_OR_RETURN(sqlite::Database copy, Open(absl::StrCat("file:/hone-", ++copies, "?vfs=memdb"), path));
  HONE_RETURN_IF_ERROR(source.Change("VACUUM INTO ?", {copy.uri()}).status());
  return copy;
}

}  // namespace

std::string ReadOnlyUri(const sqlite::Database& reader) {
  return absl::StrReplaceAll(reader.uri(), {{kReaderThatMayWrite, kReader}});
}

absl::StatusOr<sqlite::Database> OpenForWriting(const fs::path& path) { return Open(FileUri(path), path); }

// Readers and writers agree through the -shm file. A reader that may write makes it, and tidies it away again. One that
// may not can join a writer's, but must make none, which would lock the log's owner out.
absl::StatusOr<sqlite::Database> OpenForReading(const fs::path& path) {
  std::error_code ignored;
  const fs::path real = fs::canonical(path, ignored);
  if (access(real.c_str(), W_OK) == 0 && access(real.parent_path().c_str(), W_OK) == 0)
    return Open(FileUri(path) + kReaderThatMayWrite, path);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const std::string before = Stamp(real);
    const bool has_write_ahead_log = fs::exists(real.string() + "-wal", ignored);
    if (has_write_ahead_log && fs::exists(real.string() + "-shm", ignored)) return Open(FileUri(path) + kReader, path);
    absl::StatusOr<sqlite::Database> copy = CopyIntoMemory(path, has_write_ahead_log);
    if (Stamp(real) == before) return copy;
  }
  return absl::UnavailableError(absl::StrCat("log '", path.string(), "' keeps changing while it is read; try again"));
}

}  // namespace hone
