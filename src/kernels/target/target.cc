#include "src/kernels/target/target.h"

#include <algorithm>
#include <array>

namespace hone {

std::span<const Isa> AllIsas() {
  using enum Architecture;
  using enum runtime::Feature;
  static constexpr std::array kWithTiles = {kTdpbusd, kVpdpbusd, kVpdpwssd};
  static constexpr std::array kWithVnni = {kVpdpbusd, kVpdpwssd};
  static constexpr std::array kWithoutVnni = {kPmaddwd};
  static constexpr std::array kWithI8mm = {kSmmla, kSdot, kSmlal};
  static constexpr std::array kWithDotProd = {kSdot, kSmlal};
  static constexpr std::array kPlainNeon = {kSmlal};
  // clang-format off
  static constexpr std::array<Isa, 9> kIsas = {{
      // name         architecture, features                        bits  registers, multiplies
      {"amx",         kX86, kAvx2 | kAvx512 | kAvx512Vnni | kTiles, 512,  32, kWithTiles},
      {"avx512-vnni", kX86, kAvx2 | kAvx512 | kAvx512Vnni,          512,  32, kWithVnni},
      {"avx-vnni",    kX86, kAvx2 | kAvxVnni,                       256,  16, kWithVnni},
      {"avx512bw",    kX86, kAvx2 | kAvx512,                        512,  32, kWithoutVnni, &kShortPmaddubsw},
      {"avx2",        kX86, kAvx2,                                  256,  16, kWithoutVnni, &kShortPmaddubsw},
      {"sse2",        kX86, 0,                                      128,  16, kWithoutVnni},
      {"i8mm",        kArm, kDotProd | kI8mm,                       128,  32, kWithI8mm},
      {"dotprod",     kArm, kDotProd,                               128,  32, kWithDotProd},
      {"neon",        kArm, 0,                                      128,  32, kPlainNeon, &kShortSmull},
  }};
  // clang-format on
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

Target OnPlatform(Target target, Platform platform) {
  target.platform = platform;
  return target;
}

Target WithoutTiles(const Target& target) {
  if (!target.has(runtime::kTiles)) return target;
  return OnPlatform(MakeTarget(target.name, target.architecture(), target.features & ~runtime::kTiles),
                    target.platform);
}

Architecture HostArchitecture() {
#ifdef __x86_64__
  return Architecture::kX86;
#else
  return Architecture::kArm;
#endif
}

bool HostRuns(const Target& target) {
  const uint32_t missing = WithoutTiles(target).features & ~runtime::hone_cpu_features();
  return target.platform == Platform::kLinux && target.architecture() == HostArchitecture() && missing == 0;
}

Target AsRunHere(const Target& target) {
  return target.has(runtime::kTiles) && HostRuns(target) && runtime::hone_request_tiles() ? target
                                                                                          : WithoutTiles(target);
}

}  // namespace hone
