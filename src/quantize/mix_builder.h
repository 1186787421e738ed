// From a mix to its file, and from that file back to a model. What is measured is then what other runtimes will read.
#pragma once

#include "src/model/import/import.h"
#include "src/quantize/onnx/export.h"
#include "src/quantize/probe.h"

namespace hone::quantize {

class MixBuilder {
 public:
  // The model and the recipe must outlive it. `typical` are the shapes of the inputs at the model's usual sizes.
  MixBuilder(const SizedModel& model, Recipe& recipe, const std::vector<Shape>& typical);

  absl::StatusOr<OnnxFile> Write(const Mix& mix, const TensorIds& more_outputs = {}) {
    return ExportOnnx(model_, recipe_.For(mix), more_outputs);
  }
  absl::StatusOr<SizedModel> Read(const OnnxFile& file) const;
  absl::StatusOr<Probe> Compile(const Mix& mix, const TensorIds& more_outputs);

  // They give a file the axes and the usual sizes of the model.
  const GivenSizes& sizes() const { return import_.sizes; }

 private:
  const SizedModel& model_;
  Recipe& recipe_;
  ImportOptions import_ = {.allow_other_shapes = true};
};

}  // namespace hone::quantize
