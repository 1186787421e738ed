#include "src/import/import.h"

#include "src/base/files.h"
#include "src/base/text.h"
#include "src/import/other_formats.h"
#include "src/import/session.h"

namespace hone {

absl::StatusOr<ImportedModel> ImportModel(const std::string& bytes, const std::filesystem::path& folder,
                                          const ImportOptions& options) {
  const bool tflite = bytes.size() >= 8 && bytes.compare(4, 4, "TFL3") == 0;
  if (!tflite) HONE_RETURN_IF_ERROR(CheckForOtherFormats(bytes));
  ImportSession session(options);
  const absl::Status read = tflite ? ImportTflite(bytes, session) : ImportOnnx(bytes, folder, session);
  if (!read.ok()) HONE_RETURN_IF_ERROR(CheckForTensorFlowGraph(bytes));
  HONE_RETURN_IF_ERROR(read);
  HONE_ASSIGN_OR_RETURN(ImportedModel model, session.Finish());
  model.format = tflite ? "TFLite" : "ONNX";
  model.sha256 = Sha256(bytes);
  return model;
}

absl::StatusOr<ImportedModel> ImportModelFile(const std::filesystem::path& path, const ImportOptions& options) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    return WithContext(RefuseFolder(std::filesystem::exists(path / "saved_model.pb", ignored)), path.string());
  HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<ImportedModel> model = ImportModel(bytes, path.has_parent_path() ? path.parent_path() : ".", options);
  if (!model.ok()) return WithContext(model.status(), path.string());
  return model;
}

}  // namespace hone
