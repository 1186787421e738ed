// The kernel of a task, from whichever family its plan is. Trials and builds both come through here.
#pragma once

#include "src/kernels/codegen/module.h"
#include "src/kernels/parts/kernel_spec.h"
#include "src/kernels/parts/writer.h"

namespace hone {

// Plans the schedule, and fails if that is illegal. The rest is as for KernelSpec::Make.
absl::StatusOr<KernelSpec> MakeKernelSpec(const Task& task, const Isa& isa, const Schedule& schedule,
                                          const ValueClass& values, Views views = {},
                                          std::optional<Fusion> fusion = {});

// Its operands are the ConvOperands.
KernelCode MakeKernel(const KernelSpec& spec);

// REQUIRES: the layer is of the spec's task, and its values are covered by the spec's.
std::string PackWeights(const Layer& layer, const KernelSpec& spec);
// Nothing unless a weight can be read back from those. REQUIRES: the layer is dense.
std::optional<WeightPlaces> PlacesOfPackedWeights(const Layer& layer, const KernelSpec& spec);

}  // namespace hone
