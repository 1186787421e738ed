// Where a float16 model's values are not rounded.
#pragma once

#include "src/model/import/session.h"

namespace hone {

// Dequantize, an operator, Quantize is one integer operator, in hone as in the runtimes that fuse it, and has no
// float16 values inside. Neither has a product with quantized weights. For each ONNX node, says whether its result is
// such a value.
std::vector<bool> FindResultsInsideQuantizedLayers(const std::vector<FileNode>& nodes, const std::vector<int>& outputs);

}  // namespace hone
