// TFLite's SSD post-processing, which ONNX lacks.
#pragma once

#include "src/model/graph/graph.h"

namespace hone::quantize {

// Writes each SelectDetections with NonMaxSuppression, TopK and gathers.
absl::StatusOr<Graph> ExpandDetections(const Graph& graph);

}  // namespace hone::quantize
