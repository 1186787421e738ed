// The instruction-set extensions that generated code may use, and whether this CPU has them.
#pragma once

#include <stdint.h>

namespace hone::runtime {

enum Feature : uint32_t {
  kAvx2 = 1 << 0,  // With FMA.
  kAvxVnni = 1 << 1,
  kAvx512 = 1 << 2,  // F, BW, DQ and VL.
  kAvx512Vnni = 1 << 3,
  kAvx512Vbmi = 1 << 4,
  kDotProd = 1 << 5,
  kI8mm = 1 << 6,
  kMadeByAmd = 1 << 7,  // Tells apart variants that use the same instructions.
};

// Those that both the CPU and the operating system support.
extern "C" uint32_t hone_cpu_features();

}  // namespace hone::runtime
