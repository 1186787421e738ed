// A float graph with its scales, as a QDQ ONNX file.
#pragma once

#include "src/quantize/onnx_values.h"
#include "src/quantize/scales.h"

namespace hone::quantize {

// For layers, and for look-ups in tables.
using RoundedLayers = std::map<const Node*, IntegerWeights>;

// REQUIRES: the graph is from PrepareFloatGraph. `more_outputs` follow its own.
absl::StatusOr<std::string> ExportOnnx(const Graph& graph, const Activations& activations, const RoundedLayers& layers,
                                       const TensorIds& more_outputs = {});

}  // namespace hone::quantize
