// The instruction-set extensions that generated code may use, and whether this CPU has them.
#pragma once

#include <stdint.h>

namespace hone::runtime {

enum Feature : uint32_t {
  kAvx2 = 1 << 0,  // With FMA and F16C.
  kAvxVnni = 1 << 1,
  kAvx512 = 1 << 2,  // F, BW, DQ and VL.
  kAvx512Vnni = 1 << 3,
  kAvx512Vbmi = 1 << 4,
  kDotProd = 1 << 5,
  kI8mm = 1 << 6,
  kMadeByAmd = 1 << 7,  // Tells apart variants that use the same instructions.
  kTiles = 1 << 8,      // AMX, with its int8 multiplies.
};

// Those that both the CPU and the operating system support, but never kTiles, which must be asked for.
extern "C" uint32_t hone_cpu_features();

#ifdef __x86_64__
// Whether the CPU has AMX, and the operating system knows of its registers.
bool AreTilesEnabled();
#endif

// Asks the operating system to let this process use AMX's tile data. Once granted, that holds for all threads, and for
// good.
extern "C" bool hone_request_tiles();

}  // namespace hone::runtime
