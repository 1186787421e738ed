// A float graph with its rounding, as a QDQ ONNX file.
#pragma once

#include "src/model/graph/sized_model.h"
#include "src/quantize/onnx/values.h"

namespace hone::quantize {

// `more_outputs` follow the model's own. The sources of the file's nodes are places among those of the graph.
// REQUIRES: the model has one region, which is from PrepareFloatGraph.
absl::StatusOr<OnnxFile> ExportOnnx(const SizedModel& model, const Rounding& rounding,
                                    const TensorIds& more_outputs = {});

}  // namespace hone::quantize
