// A float32 task whose weights are known only when the model runs. Packing floats only moves them, so what any family's
// packer does can be written down as a table. The kernel follows that, into scratch memory, and then runs as usual.
//
//   the table      | the packed header | for each later float: 0, or 1 + its place among the biases and the weights |
//   scratch        | 0 | biases | weights | the packed weights | what the task's own kernel needs |
//
// The table takes the place of the packed weights among the operands. The weights and the biases follow the output.
#pragma once

#include "src/kernels/parts/writer.h"

namespace hone {

std::string MakePackingTable(const Layer& layer, const KernelSpec& spec, const KernelWriter& writer);

// `kernel` is the one for constant weights.
KernelCode WithArrivingWeights(const KernelCode& kernel, const KernelSpec& spec, const KernelWriter& writer);

}  // namespace hone
