// The half of a kernel family that writes code and weights; see src/kernels/schedule/family.h for the other.
#pragma once

#include "src/base/arithmetic.h"
#include "src/kernels/codegen/module.h"
#include "src/kernels/parts/kernel_spec.h"

namespace hone {

// Each is called only with plans of its own family.
struct KernelWriter {
  // For each thread.
  int64_t (*scratch_bytes)(const KernelSpec& spec);
  // Does the units from `arguments.begin` to `arguments.end`.
  void (*emit)(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments);
  // The layer's weights, biases, multipliers and zero points, in the order in which the kernel reads them.
  std::string (*pack)(const Layer& layer, const KernelSpec& spec);
  // For a family whose kernels take sizes when they run: it replaces the plan's count.
  UnitCount (*open_units)(const KernelSpec& spec) = nullptr;
};

// Hands out aligned parts of a kernel's scratch memory.
class ScratchLayout {
 public:
  int64_t Reserve(int64_t bytes) { return std::exchange(size_, size_ + RoundUp(bytes, kAlignment)); }
  int64_t size() const { return size_; }

 private:
  int64_t size_ = 0;
};

}  // namespace hone
