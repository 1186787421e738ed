// Measures what a core can do at best.
#pragma once

#include "src/kernels/codegen/module.h"

namespace hone {

// A kernel without operands that does nothing but the ISA's fastest multiply, `macs` multiply-adds for each unit.
KernelCode MakePeakProbe(const Isa& isa, int64_t& macs);

// A kernel that does nothing but read its one operand, so many bytes for each unit.
inline constexpr int64_t kReadProbeBytes = 1 << 20;
KernelCode MakeReadProbe();

}  // namespace hone
