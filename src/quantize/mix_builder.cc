#include "src/quantize/mix_builder.h"

namespace hone::quantize {

MixBuilder::MixBuilder(const SizedModel& model, Recipe& recipe, const std::vector<Shape>& typical)
    : model_(model), recipe_(recipe) {
  for (const OpenAxis& axis : model.axes) {
    if (axis.kind != OpenAxis::kRoom) import_.sizes.dims[axis.name] = axis.sizes;
  }
  if (import_.sizes.dims.empty()) return;
  for (const Shape& shape : typical) import_.sizes.typical.emplace_back("", shape);
}

absl::StatusOr<SizedModel> MixBuilder::Read(const OnnxFile& file) const {
  HONE_ASSIGN_OR_RETURN(ImportedModel imported, ImportModel(file.bytes, ".", import_));
  HONE_RETURN_IF_ERROR(CheckAllSupported(imported.graph()));
  return std::move(imported.sized);
}

absl::StatusOr<Probe> MixBuilder::Compile(const Mix& mix, const TensorIds& more_outputs) {
  HONE_ASSIGN_OR_RETURN(OnnxFile file, Write(mix, more_outputs));
  HONE_ASSIGN_OR_RETURN(SizedModel model, Read(std::exchange(file, {})));
  return Probe::Compile(std::move(model), {});
}

}  // namespace hone::quantize
