// A float graph with its scales, as a QDQ ONNX file.
#pragma once

#include "src/model/graph/sized_model.h"
#include "src/quantize/onnx/values.h"
#include "src/quantize/rounding/scales.h"

namespace hone::quantize {

// For layers, and for look-ups in tables.
using RoundedLayers = std::map<const Node*, IntegerWeights>;

// REQUIRES: the model has one region, which is from PrepareFloatGraph. `more_outputs` follow its own.
absl::StatusOr<std::string> ExportOnnx(const SizedModel& model, const Activations& activations,
                                       const RoundedLayers& layers, const TensorIds& more_outputs = {});

}  // namespace hone::quantize
