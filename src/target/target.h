// What code is generated for. Plain data, so that the tuner can use it without LLVM.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "src/graph/tensor_type.h"
#include "src/runtime/cpu_features.h"

namespace hone {

enum class Architecture : uint8_t { kX86, kArm };

// An instruction set, as emitters see it. One dot step multiplies `dot_depth` activations by as many weights in each
// 32-bit lane, and adds the products to the lane. Every row is exact.
struct Isa {
  const char* name;
  Architecture architecture;
  uint32_t features;  // runtime::Feature bits.
  int64_t vector_bits;
  int64_t registers;
  int64_t dot_depth;
  // The type of activations in a dot step. Weights are int8 beside bytes, and int16 beside int16.
  DType operand;
  // Instructions that a dot step takes, and registers that it needs besides its operands.
  int64_t dot_instructions;
  int64_t dot_temporaries;
  // 2 where a matrix instruction takes two pixels, each twice as deep, by two channels in place of one pixel by four.
  int64_t matrix_pixels = 1;
};

// Best first within each architecture. The last of each is its portable baseline.
std::span<const Isa> AllIsas();

struct Target {
  std::string name;  // LLVM's name for the CPU. The baselines are "generic" (x86-64) and "generic-aarch64".
  const Isa* isa = nullptr;
  uint32_t features = 0;  // The ISA's, and any extras that the CPU has.

  Architecture architecture() const { return isa->architecture; }
  bool has(runtime::Feature feature) const { return (features & feature) != 0; }
  bool is_amd() const { return name.starts_with("znver"); }
  // The type of 8-bit activations inside a model: what this architecture's dot instruction takes.
  DType activations() const { return architecture() == Architecture::kX86 ? DType::kUInt8 : DType::kInt8; }
};

// The best ISA that these features allow.
Target MakeTarget(std::string name, Architecture architecture, uint32_t features);
Target PortableTarget(Architecture architecture);

Architecture HostArchitecture();
bool HostRuns(const Target& target);

}  // namespace hone
