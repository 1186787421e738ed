#include "cli/driver/cache_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "src/base/text.h"

namespace hone::driver {
namespace {

constexpr uintmax_t kMostCachedBytes = uintmax_t{4} << 30;

std::optional<std::filesystem::path> FolderIn(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr || *value == '\0' ? std::nullopt : std::optional<std::filesystem::path>(value);
}

void MakeCacheFolder() {
  std::error_code ignored;  // Whoever opens a file there says what is wrong.
  std::filesystem::create_directories((CacheFolder() / "").parent_path().parent_path(), ignored);
  mkdir(CacheFolder().c_str(), S_IRWXU);  // Whoever can write there can have code run.
}

absl::Status UnlessFolderVanished(const absl::Status& status) {
  if (status.ok() || absl::IsNotFound(status)) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot build into '", CacheFolder().string(), "': ", status.message(),
                                             ". HONE_CACHE_DIR names another folder"));
}

}  // namespace

std::filesystem::path CacheFolder() {
  const std::filesystem::path home = FolderIn("HOME").value_or("/");
  return FolderIn("HONE_CACHE_DIR").value_or(FolderIn("XDG_CACHE_HOME").value_or(home / ".cache") / "hone");
}

std::optional<CacheEntry> FindInCache(const std::string& name) {
  CacheEntry entry = {FileDescriptor(open((CacheFolder() / name).c_str(), O_RDONLY | O_CLOEXEC))};
  if (!entry.file.valid()) return std::nullopt;
  entry.contents = ReadFile(entry.file.Path()).value_or("");
  const size_t size = entry.contents.size() - std::min(entry.contents.size(), Sha256("").size());
  const std::string seal = entry.contents.substr(size);
  entry.contents.resize(size);
  if (Sha256(entry.contents) != seal) return std::nullopt;
  futimens(entry.file.get(), nullptr);  // A read-only cache still serves.
  return entry;
}

absl::Status StoreInCache(const std::string& name, absl::string_view contents) {
  return StoreUnsealedInCache(name, {contents, Sha256(contents)});
}

absl::Status StoreUnsealedInCache(const std::string& name, const std::vector<absl::string_view>& pieces) {
  MakeCacheFolder();
  return UnlessFolderVanished(WriteFiles({{CacheFolder() / name, pieces}}));
}

absl::StatusOr<FileDescriptor> LockInCache(const std::string& name) {
  MakeCacheFolder();
  FileDescriptor file(open((CacheFolder() / name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file.valid()) HONE_RETURN_IF_ERROR(UnlessFolderVanished(ErrnoError("cannot make a file")));
  flock(file.get(), LOCK_EX);  // Without the lock, two processes may build the same library.
  return file;
}

void MakeRoomInCache() {
  namespace fs = std::filesystem;
  struct Group {
    fs::file_time_type used = fs::file_time_type::min();
    uintmax_t bytes = 0;
    std::vector<fs::path> files;
  };
  std::map<fs::path, Group> by_stem;
  std::error_code error;  // Another process may be at it too.
  for (fs::directory_iterator entry(CacheFolder(), error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    // The folder may be one that the user keeps other files in.
    const bool is_ours = path.stem().native().size() == Sha256("").size() &&
                         (path.extension() == ".so" || path.extension() == ".weights" || path.extension() == ".parts");
    const uintmax_t bytes = entry->file_size(error);
    if (!is_ours || error) continue;
    Group& group = by_stem[path.stem()];
    group.used = std::max(group.used, entry->last_write_time(error));
    group.bytes += bytes;
    group.files.push_back(path);
  }
  const auto values = std::views::values(by_stem);
  std::vector<Group> groups(values.begin(), values.end());
  std::ranges::sort(groups, std::greater(), &Group::used);
  uintmax_t total = 0;
  for (const Group& group : groups) {
    total += group.bytes;
    if (total <= kMostCachedBytes || &group == &groups.front()) continue;
    for (const fs::path& file : group.files) fs::remove(file, error);
  }
}

}  // namespace hone::driver
