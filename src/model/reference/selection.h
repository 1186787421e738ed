// What the reference and the code generator both pass to the runtime's selecting operators.
#pragma once

#include "src/model/graph/ops.h"
#include "src/runtime/selection.h"

namespace hone {

// `scores` is the shape of the operator's second input.
runtime::DetectionSettings MakeDetectionSettings(const op::SelectDetections& select, const Shape& scores);

}  // namespace hone
