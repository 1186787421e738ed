#include "src/runtime/cpu_features.h"

#include "src/runtime/system.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace hone::runtime {

#ifdef __x86_64__

namespace {

struct Leaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;

  Leaf(uint32_t leaf, uint32_t subleaf) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }
};

bool HasAll(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

// The registers that the operating system keeps for each thread. REQUIRES: the CPU has OSXSAVE.
uint32_t SavedState() {
  uint32_t state = 0;
  __asm__ volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
  return state;
}

}  // namespace

uint32_t hone_cpu_features() {
  constexpr uint32_t kYmmState = 0x06;
  constexpr uint32_t kZmmState = 0xE6;
  if (!HasAll(Leaf(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return 0;
  const uint32_t saved_state = SavedState();
  const Leaf extended(7, 0);
  if (!HasAll(saved_state, kYmmState) || !HasAll(extended.ebx, bit_AVX2)) return 0;

  uint32_t features = kAvx2;
  if (Leaf(0, 0).ebx == signature_AMD_ebx) features |= kMadeByAmd;
  if (extended.eax >= 1 && HasAll(Leaf(7, 1).eax, bit_AVXVNNI)) features |= kAvxVnni;
  if (HasAll(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) &&
      (HasAll(saved_state, kZmmState) || system::EnablesAvx512OnFirstUse())) {
    features |= kAvx512;
    if (HasAll(extended.ecx, bit_AVX512VNNI)) features |= kAvx512Vnni;
    if (HasAll(extended.ecx, bit_AVX512VBMI)) features |= kAvx512Vbmi;
  }
  return features;
}

bool AreTilesEnabled() {
  constexpr uint32_t kTilesAndTheirInt8 = 3 << 24;
  constexpr uint32_t kTileState = 3 << 17;
  return HasAll(Leaf(1, 0).ecx, bit_OSXSAVE) && HasAll(Leaf(7, 0).edx, kTilesAndTheirInt8) &&
         HasAll(SavedState(), kTileState);
}

#else

uint32_t hone_cpu_features() { return system::ArmFeatures(); }

#endif

}  // namespace hone::runtime
