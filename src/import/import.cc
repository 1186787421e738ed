#include "src/import/import.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/import/session.h"

namespace hone {
namespace {

// Says what a file is, if it is one of those that people mistake for a model.
absl::Status CheckForKnownMistakes(absl::string_view bytes) {
  if (bytes.empty()) return Invalid("the file is empty. Download or export the model again");
  if (absl::StartsWith(bytes, "version https://git-lfs")) {
    return Invalid("this is a Git LFS pointer, not the model. Fetch the model with `git lfs pull`");
  }
  const std::string head = absl::AsciiStrToLower(absl::StripLeadingAsciiWhitespace(bytes.substr(0, 512)));
  if (absl::StartsWith(head, "<") && (absl::StrContains(head, "<html") || absl::StrContains(head, "<!doctype"))) {
    return Invalid("this is an HTML page, not a model. Download it again from the link to the raw file");
  }
  if (absl::StartsWith(bytes, "\x89HDF") || absl::StartsWith(bytes, "PK\x03\x04")) {
    return Invalid(
        "this is ", bytes[0] == 'P' ? "a zip archive, such as a Keras or PyTorch model" : "a Keras HDF5 model",
        ". Convert it to .tflite with tf.lite.TFLiteConverter, or to .onnx with tf2onnx or torch.onnx.export");
  }
  if (absl::StartsWith(bytes, "\x1F\x8B")) return Invalid("this is a gzip archive. Unpack it first");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ImportedModel> ImportModel(const std::string& bytes, const std::filesystem::path& folder,
                                          const ImportOptions& options) {
  const bool tflite = bytes.size() >= 8 && bytes.compare(4, 4, "TFL3") == 0;
  if (!tflite) HONE_RETURN_IF_ERROR(CheckForKnownMistakes(bytes));
  ImportSession session(options);
  HONE_RETURN_IF_ERROR(tflite ? ImportTflite(bytes, session) : ImportOnnx(bytes, folder, session));
  HONE_ASSIGN_OR_RETURN(ImportedModel model, session.Finish());
  model.format = tflite ? "TFLite" : "ONNX";
  model.sha256 = Sha256(bytes);
  return model;
}

absl::StatusOr<ImportedModel> ImportModelFile(const std::filesystem::path& path, const ImportOptions& options) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    return Invalid("'", path.string(), "' is a folder. Give a .tflite or .onnx file; convert a SavedModel with ",
                   "tf.lite.TFLiteConverter.from_saved_model");
  }
  HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<ImportedModel> model = ImportModel(bytes, path.has_parent_path() ? path.parent_path() : ".", options);
  if (!model.ok()) return WithContext(model.status(), path.string());
  return model;
}

}  // namespace hone
