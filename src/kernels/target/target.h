// What code is generated for. Plain data, so that the tuner can use it without LLVM.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "src/kernels/target/multiply.h"
#include "src/model/graph/tensor_type.h"
#include "src/runtime/cpu_features.h"

namespace hone {

enum class Architecture : uint8_t { kX86, kArm };

// It decides the calling convention, the runtime and the files of a library, and nothing that is tuned.
enum class Platform : uint8_t { kLinux, kMacos, kWindows };

// An instruction set, as families see it: a register file, and the integer multiply instructions.
struct Isa {
  const char* name;
  Architecture architecture;
  uint32_t features;  // runtime::Feature bits.
  int64_t vector_bits;
  int64_t registers;
  std::span<const Multiply> multiplies;  // The fastest first. One of them takes int16.
  // Where it has no dot instruction for bytes: what multiplies bytes into 16 bits, if anything does.
  const Multiply* short_multiply = nullptr;

  const Multiply& fastest_multiply() const { return multiplies.front(); }
  const Multiply& fastest_vector_multiply() const { return *std::ranges::find(multiplies, false, &Multiply::on_tiles); }
  // The fastest whose lanes each hold the sum of one channel for one pixel.
  const Multiply& fastest_multiply_by_lane() const {
    return *std::ranges::find_if(multiplies, [](const Multiply& one) { return one.pixels == 1 && !one.on_tiles; });
  }
  bool has_tiles() const { return fastest_multiply().on_tiles; }
  const Multiply& int16_multiply() const { return *std::ranges::find(multiplies, DType::kInt16, &Multiply::operand); }
  // A row of a softmax or a normalization keeps about 8 vectors of 512 bits alive.
  int64_t rows_side_by_side() const { return std::max<int64_t>(registers * vector_bits / 4096, 1); }
  bool has_fused_multiply_add() const { return architecture == Architecture::kArm || (features & runtime::kAvx2) != 0; }
};

// Best first within each architecture. The last of each is its portable baseline.
std::span<const Isa> AllIsas();

struct Target {
  std::string name;  // LLVM's name for the CPU. The baselines are "generic" (x86-64) and "generic-aarch64".
  const Isa* isa = nullptr;
  uint32_t features = 0;  // The ISA's, and any extras that the CPU has.
  Platform platform = Platform::kLinux;

  Architecture architecture() const { return isa->architecture; }
  bool has(runtime::Feature feature) const { return (features & feature) != 0; }
  bool is_amd() const { return name.starts_with("znver"); }
  // The type of 8-bit activations inside a model: what this architecture's dot instruction takes.
  DType activations() const { return architecture() == Architecture::kX86 ? DType::kUInt8 : DType::kInt8; }
};

// The best ISA that these features allow.
Target MakeTarget(std::string name, Architecture architecture, uint32_t features);
Target PortableTarget(Architecture architecture);

// The same CPU under another operating system.
Target OnPlatform(Target target, Platform platform);

// The same CPU where its tiles cannot be used.
Target WithoutTiles(const Target& target);

Architecture HostArchitecture();
// Whether a library for the target runs here, which it does without tiles too.
bool HostRuns(const Target& target);
// The target as far as this process can use it. Asks for tile data if the target has tiles.
Target AsRunHere(const Target& target);

}  // namespace hone
