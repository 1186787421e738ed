// For weights with a zero point z: sum(x * (w - z)) = sum(x * w) - z * sum(x). The weights then stay bytes, and the
// last term costs one sum of each pixel's window, whatever the number of channels.
#pragma once

#include "src/kernels/codegen/module.h"
#include "src/kernels/families/gemm/kernel/windows.h"

namespace hone::gemm {

class InputSums {
 public:
  // `sums` has room for an int32 for each group and pixel of a block.
  InputSums(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments, Windows& windows, Pointer sums)
      : v_(v), spec_(spec), plan_(spec.plan_as<GemmPlan>()), arguments_(arguments), windows_(windows), sums_(sums) {}

  // Sums the windows of the current block. A zero point that all channels share is multiplied in at once.
  void Emit();
  Pointer At(Index group, Index pixel) const { return sums_ + (group * v_.At(windows_.blocks().pixels()) + pixel) * 4; }

 private:
  Vec SumWindow(const PixelTile& pixel);

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const GemmPlan& plan_;
  const KernelArguments& arguments_;
  Windows& windows_;
  Pointer sums_;
};

}  // namespace hone::gemm
