// Elementwise formulas as ONNX nodes.
#pragma once

#include "src/model/graph/formula.h"
#include "src/quantize/onnx/writer.h"

namespace hone::quantize {

// Gives the result. Steps that an importer wrote for a function such as Exp become that operator again.
absl::StatusOr<std::string> WriteFormula(OnnxWriter& writer, const Formula& formula,
                                         const std::vector<std::string>& inputs);

}  // namespace hone::quantize
