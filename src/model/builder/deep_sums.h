// Integer convolutions whose sums could leave int32. Kernels accumulate in int32, so these are summed in parts.
#pragma once

#include "src/model/builder/builder.h"

namespace hone::passes {

// This many products of two bytes, each less its zero point, fit in int32 whatever the values.
inline constexpr int64_t kSafeDepth = 1 << 15;

// Whether some input takes a sum beyond 2^30, which leaves a bias the other half of int32. Goes by the weights' values
// if they are constant.
bool CanOutgrowAccumulator(const Graph& graph, TensorId x, TensorId weights, const op::IntegerConv& integer);

// Gives `sum(x, weights)` as int64, from parts of the input channels that each have at most kSafeDepth products.
// REQUIRES: the window alone has no more than that.
TensorId SumInParts(GraphBuilder& b, TensorId x, TensorId weights, int64_t groups,
                    const std::function<TensorId(TensorId x, TensorId weights)>& sum);

}  // namespace hone::passes
