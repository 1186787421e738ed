#include "cli/driver/quantize.h"

#include "src/model/import/onnx/notes.h"
#include "src/model/passes/passes.h"

namespace hone::driver {
namespace {

// A file has no way to list sizes.
void SpanLists(GivenSizes& sizes) {
  const auto span = [](AxisSizes& axis) { axis = {{axis.front().least, axis.back().most}}; };
  for (auto& [name, axis] : sizes.dims) span(axis);
  for (auto& [name, shape] : sizes.shapes) std::ranges::for_each(shape, span);
}

absl::StatusOr<Quantized> QuantizeWith(const std::string& path, const ImportOptions& import,
                                       const quantize::Options& options, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const ImportedModel imported, LoadModel(path, import, callbacks));
  HONE_ASSIGN_OR_RETURN(quantize::QuantizedModel model, quantize::Quantize(imported.sized, options));
  model.file = WithNotes(model.file, imported.onnx_notes);
  return Quantized{std::move(model), imported.graph().outputs};
}

}  // namespace

bool HoldsDecoder(const ModelFile& file) {
  ImportOptions import = {.sizes = file.sizes};
  import.sizes.any_size = true;
  const absl::StatusOr<ImportedModel> model = ImportModelFile(file.path, import);
  return model.ok() && IsDecoder(model->graph());
}

absl::StatusOr<Quantized> Quantize(const ModelFile& file, const quantize::Options& options,
                                   const Callbacks& callbacks) {
  ImportOptions import = {.sizes = file.sizes};
  import.sizes.most_batch.reset();  // The file that is written holds no limit.
  import.sizes.any_size = true;
  SpanLists(import.sizes);
  absl::StatusOr<Quantized> open = QuantizeWith(file.path, import, options, callbacks);
  if (!IsAboutSizes(open.status())) return open;
  import.sizes.most_batch = 1;
  absl::StatusOr<Quantized> fixed = QuantizeWith(file.path, import, options, callbacks);
  if (fixed.ok()) callbacks.notice(absl::StrCat("the batch does not stay open: ", open.status().message()));
  return fixed;
}

}  // namespace hone::driver
