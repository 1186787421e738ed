#include "src/model/import/import.h"

#include "src/base/files.h"
#include "src/base/text.h"
#include "src/model/import/other_formats.h"
#include "src/model/import/sampling.h"

namespace hone {

absl::StatusOr<ImportedModel> ImportModel(const std::string& bytes, const std::filesystem::path& path,
                                          const ImportOptions& options) {
  const bool tflite = bytes.size() >= 8 && bytes.compare(4, 4, "TFL3") == 0;
  if (!tflite) HONE_RETURN_IF_ERROR(CheckForOtherFormats(bytes));
  const absl::StatusOr<Importer> importer = tflite ? OpenTflite(bytes) : OpenOnnx(bytes, path);
  InputSizes sizes(options);
  ImportSession session(sizes);
  const absl::Status read = importer.ok() ? importer->add_to(session) : importer.status();
  if (!read.ok()) HONE_RETURN_IF_ERROR(CheckForTensorFlowGraph(bytes));
  HONE_RETURN_IF_ERROR(read);
  HONE_ASSIGN_OR_RETURN(ImportedModel model, session.Finish());
  if (!sizes.axes().empty() && CheckAllSupported(model.graph()).ok()) {
    const auto import_at = [&](const IntList& point, OpenValues* open) -> absl::StatusOr<Graph> {
      InputSizes at_point(options, point);
      ImportSession sample(at_point, open);
      HONE_RETURN_IF_ERROR(importer->add_to(sample));
      HONE_ASSIGN_OR_RETURN(const ImportedModel imported, sample.Finish());
      return imported.graph();
    };
    HONE_ASSIGN_OR_RETURN(model.sized, SampleModel(sizes.axes(), import_at));
    model.sized.input_axes = sizes.input_axes();
  }
  model.format = tflite ? "TFLite" : "ONNX";
  model.sha256 = Sha256(bytes);
  model.external_files = importer->external_files;
  model.onnx_notes = importer->onnx_notes;
  model.file_bytes += std::ssize(bytes);
  return model;
}

absl::StatusOr<std::string> ReadModelFile(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    return WithContext(RefuseFolder(std::filesystem::exists(path / "saved_model.pb", ignored)), path.string());
  absl::StatusOr<std::string> bytes = ReadFile(path);
  if (!absl::IsInvalidArgument(bytes.status())) return bytes;
  return Invalid(bytes.status().message(), ". Quantize the model, or split it into several");
}

absl::StatusOr<ImportedModel> ImportModelFile(const std::filesystem::path& path, const ImportOptions& options) {
  HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadModelFile(path));
  absl::StatusOr<ImportedModel> model = ImportModel(bytes, path, options);
  if (!model.ok()) return WithContext(model.status(), path.string());
  return model;
}

}  // namespace hone
