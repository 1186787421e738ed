// Operators of both formats whose results have sizes that may depend on data. Failures go to the builder.
#pragma once

#include "src/model/import/lowering/operands.h"

namespace hone {

// start, start + step, ... up to a limit. The node's inputs are the start, the limit and the step, all scalars.
TensorId Range(const Operands& n);

// The coordinates of each element that is not 0, in order, as int64 [axes, count].
TensorId NonZero(GraphBuilder& b, TensorId x);

// The first rows of `rows`. `count` is an integer scalar, and at most their number.
TensorId FirstRows(GraphBuilder& b, TensorId rows, TensorId count);

}  // namespace hone
