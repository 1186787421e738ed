#include "src/target/target.h"

#include <algorithm>
#include <array>

namespace hone {

std::span<const Isa> AllIsas() {
  using enum Architecture;
  using enum runtime::Feature;
  // Without a byte dot instruction, operands are widened to 16 bits: vpmaddubsw would saturate at 255 * 127 * 2.
  static constexpr std::array<Isa, 8> kIsas = {{
      {"avx512-vnni", kX86, kAvx2 | kAvx512 | kAvx512Vnni, 512, 32, 4, DType::kUInt8, 1, 0},
      {"avx-vnni", kX86, kAvx2 | kAvxVnni, 256, 16, 4, DType::kUInt8, 1, 0},
      {"avx512bw", kX86, kAvx2 | kAvx512, 512, 32, 2, DType::kInt16, 2, 1},
      {"avx2", kX86, kAvx2, 256, 16, 2, DType::kInt16, 2, 1},
      {"sse2", kX86, 0, 128, 16, 2, DType::kInt16, 2, 1},
      {"i8mm", kArm, kDotProd | kI8mm, 128, 32, 4, DType::kInt8, 1, 0, 2},
      {"dotprod", kArm, kDotProd, 128, 32, 4, DType::kInt8, 1, 0},
      {"neon", kArm, 0, 128, 32, 1, DType::kInt16, 1, 0},
  }};
  return kIsas;
}

Target MakeTarget(std::string name, Architecture architecture, uint32_t features) {
  const Isa& isa = *std::ranges::find_if(
      AllIsas(), [&](const Isa& row) { return row.architecture == architecture && (row.features & ~features) == 0; });
  const uint32_t extras = (isa.features & runtime::kAvx512) != 0 ? features & runtime::kAvx512Vbmi : 0;
  return {std::move(name), &isa, isa.features | extras};
}

Target PortableTarget(Architecture architecture) {
  return MakeTarget(architecture == Architecture::kX86 ? "generic" : "generic-aarch64", architecture, 0);
}

Architecture HostArchitecture() {
#ifdef __x86_64__
  return Architecture::kX86;
#else
  return Architecture::kArm;
#endif
}

bool HostRuns(const Target& target) {
  return target.architecture() == HostArchitecture() && (target.features & ~runtime::hone_cpu_features()) == 0;
}

}  // namespace hone
