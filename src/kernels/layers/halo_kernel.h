// Fills the halo around a task's input with its padding.
#pragma once

#include "src/kernels/codegen/module.h"
#include "src/kernels/parts/kernel_spec.h"

namespace hone {

// Its operands are the task's first two. The workspace holds nothing between runs, and readers of one tensor may pad
// with different values, so it runs before each reader.
KernelCode MakeHaloKernel(const ViewedImages& input);

}  // namespace hone
