// Works out which keys of each row attention's mask leaves, once for all the heads and layers that share the mask.
#pragma once

#include "src/model/builder/builder.h"

namespace hone::passes {

// Gives it op::Products::spans, and adds those to its inputs, where that is likely to pay.
// `extras` are the tensors that its extras stand for.
void AddSpans(GraphBuilder& b, op::Products& attention, const TensorIds& extras, TensorIds& inputs);

}  // namespace hone::passes
