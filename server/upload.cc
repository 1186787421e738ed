#include "server/upload.h"

#include <cstring>

#include "src/base/text.h"
#include "src/model/import/onnx/external_data.h"

namespace hone {
namespace {

constexpr size_t kMaxModels = 256;
constexpr int kMaxFiles = 10'000;
constexpr size_t kMaxPathLength = 255;

absl::Status CannotStore() {
  return absl::ResourceExhaustedError(absl::StrCat("the server cannot store the upload: ", std::strerror(errno)));
}

}  // namespace

Upload::~Upload() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

absl::Status Upload::CloseFile() {
  if (file_.is_open()) file_.close();
  return file_.good() ? absl::OkStatus() : CannotStore();
}

absl::Status Upload::StartFile(const std::string& path) {
  HONE_RETURN_IF_ERROR(CloseFile());
  if (++files_ > kMaxFiles || models_.size() > kMaxModels)
    return Invalid("a job takes at most ", kMaxModels, " models in ", kMaxFiles, " files");
  if (models_.empty()) return Invalid("external data must follow their model");
  const std::filesystem::path target = models_.back().folder / std::filesystem::path(path).lexically_normal();
  std::error_code error;
  if (!StaysInFolder(path) || path.size() > kMaxPathLength || !target.has_filename() || target.filename() == "." ||
      std::filesystem::exists(target, error)) {
    return Invalid("'", Printable(path.substr(0, kMaxPathLength)), "' is no new file in the model's folder");
  }
  std::filesystem::create_directories(target.parent_path(), error);
  file_.open(target, std::ios::binary);
  return file_.good() ? absl::OkStatus() : CannotStore();
}

absl::Status Upload::Add(const v1::SubmitRequest& part) {
  if (part.has_options()) return Invalid("the options come once, in the first message");
  if (part.has_model()) {
    if (part.model().find('/') != std::string::npos) return Invalid("a model's name cannot have a folder in it");
    models_.push_back({folder_ / absl::StrCat(models_.size()), part.model()});
  }
  if (part.has_model() || part.has_external_data())
    HONE_RETURN_IF_ERROR(StartFile(part.has_model() ? part.model() : part.external_data()));
  if (!file_.is_open()) return Invalid("data must follow the name of a model");
  if ((bytes_ += std::ssize(part.data())) > max_bytes_) {
    return absl::ResourceExhaustedError(absl::StrCat("the upload exceeds the server's limit of ", max_bytes_ >> 20,
                                                     " MiB; `hone serve --max-upload` raises it"));
  }
  return file_.write(part.data().data(), std::ssize(part.data())).good() ? absl::OkStatus() : CannotStore();
}

absl::StatusOr<std::vector<Upload::Model>> Upload::Finish() {
  HONE_RETURN_IF_ERROR(CloseFile());
  if (models_.empty()) return Invalid("a job needs a model");
  return models_;
}

}  // namespace hone
