// The half of a kernel family that writes code and weights; see src/kernels/schedule/family.h for the other.
#pragma once

#include "src/base/arithmetic.h"
#include "src/kernels/codegen/module.h"
#include "src/kernels/parts/kernel_spec.h"

namespace hone {

// Each is called only with plans of its own family.
struct KernelWriter {
  // For each thread.
  Size (*scratch_bytes)(const KernelSpec& spec);
  // Does the units from `arguments.begin` to `arguments.end`.
  void (*emit)(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments);
  // The layer's weights, biases, multipliers and zero points, in the order in which the kernel reads them.
  std::string (*pack)(const Layer& layer, const KernelSpec& spec);
  // For a kernel that takes its sizes when it runs, and for op::Products: it replaces the plan's count.
  Size (*open_units)(const KernelSpec& spec);
};

// Hands out aligned parts of a kernel's scratch memory.
class ScratchLayout {
 public:
  // REQUIRES: all parts before it have known sizes. A part whose size is open goes last, so that offsets stay numbers.
  int64_t Reserve(const Size& bytes) { return ReserveAnywhere(bytes).known_value(); }
  Size ReserveAnywhere(const Size& bytes) { return std::exchange(size_, size_ + RoundedUp(bytes, kAlignment)); }
  const Size& size() const { return size_; }

 private:
  Size size_ = 0;
};

}  // namespace hone
