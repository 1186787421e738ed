// Elementwise operators that mean the same in both formats.
#pragma once

#include <span>

#include "src/model/import/lowering/operands.h"

namespace hone {

struct ElementwiseOperator {
  const char* tflite_name;  // Null where the format has no such operator.
  const char* onnx_name;
  std::function<TensorId(const Operands&)> convert;
};

std::span<const ElementwiseOperator> ElementwiseOperators();

// Combines all the inputs, from the left.
TensorId FoldInputs(const Operands& n, const std::function<Expr(Expr, Expr)>& combine);

}  // namespace hone
