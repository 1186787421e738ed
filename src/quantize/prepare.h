// From an imported float model to the graph that is calibrated and written out.
#pragma once

#include "src/model/graph/graph.h"

namespace hone::quantize {

// Refuses a model that is quantized already, has an unsupported node, or has a weight that is no number. Folds batch
// normalization and constant scales and shifts into the layers before them, and leaves only operators that ONNX has.
// A recurrent layer that keeps its state between runs starts each from its first state.
absl::StatusOr<Graph> PrepareFloatGraph(const Graph& imported);

}  // namespace hone::quantize
