#include "src/model/arrays/archive.h"

#include <zip.h>

#include <fstream>

#include "absl/strings/strip.h"
#include "src/base/files.h"
#include "src/base/text.h"

namespace hone {
namespace {

absl::StatusOr<std::vector<ArraySource>> OpenArchive(const std::filesystem::path& path) {
  zip_t* opened = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (opened == nullptr) return Invalid("this archive is truncated or damaged");
  const std::shared_ptr<zip_t> archive(opened, zip_discard);
  std::vector<ArraySource> sources;
  for (int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    const char* member = zip_get_name(opened, index, 0);
    zip_file_t* contents = member == nullptr ? nullptr : zip_fopen_index(opened, index, 0);
    if (contents == nullptr) return Invalid("this archive cannot be read: ", zip_strerror(opened));
    const std::shared_ptr<zip_file_t> file(contents, [archive](zip_file_t* done) { zip_fclose(done); });
    const auto read = [file](int64_t bytes) -> absl::StatusOr<std::string> {
      std::string data(bytes, '\0');
      const int64_t got = zip_fread(file.get(), data.data(), bytes);
      if (got < 0) return Invalid("the archive is damaged: ", zip_file_strerror(file.get()));
      data.resize(got);
      return data;
    };
    sources.push_back({Printable(absl::StripSuffix(member, ".npy")), read});
  }
  return sources;
}

}  // namespace

absl::StatusOr<std::vector<ArraySource>> OpenArrayFile(const std::filesystem::path& path) {
  const auto file = std::make_shared<std::ifstream>(path, std::ios::binary);
  if (!file->good()) return ErrnoError("cannot open it");
  if (file->peek() == 'P') return OpenArchive(path);
  const auto read = [file](int64_t bytes) -> absl::StatusOr<std::string> {
    std::string data(bytes, '\0');
    data.resize(file->read(data.data(), bytes).gcount());
    return data;
  };
  return std::vector<ArraySource>{{.read = read}};
}

}  // namespace hone
