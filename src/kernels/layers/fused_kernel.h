// One kernel for a chain of tasks that run band by band.
#pragma once

#include "src/kernels/layers/task_kernel.h"
#include "src/kernels/schedule/bands.h"

namespace hone {

// Operands: the first member's input, the last one's output, then each member's weights, and its residual if it has
// one. REQUIRES: what PlanBands does.
inline constexpr int kFusedOutput = 1;
KernelCode MakeFusedKernel(const std::vector<KernelSpec>& members, const BandOptions& options);

}  // namespace hone
