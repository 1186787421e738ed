// The half of a kernel family that writes code and weights; see src/kernels/schedule/family.h for the other.
#pragma once

#include "src/base/arithmetic.h"
#include "src/kernels/codegen/module.h"
#include "src/kernels/parts/kernel_spec.h"

namespace hone {

// Where a dense layer's weights lie among the packed ones, in bits. Weight k of lane i of channel tile t is at
//
//   8 * (first_tile + t * tile_bytes) + i * lane_bits + places[k]
struct WeightPlaces {
  int64_t bits = 32;  // Of one weight.
  int64_t added = 0;  // To each integer, before it is cut to so many bits.
  int64_t tile_channels = 1;
  int64_t first_tile = 0;
  int64_t tile_bytes = 0;
  int64_t lane_bits = 0;
  IntList places;
  IntList places_in_last_tile;  // It may be narrower.
};

// Each is called only with plans of its own family.
struct KernelWriter {
  // For each thread.
  Size (*scratch_bytes)(const KernelSpec& spec);
  // Does the units from `arguments.begin` to `arguments.end`.
  void (*emit)(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments);
  // The layer's weights, biases, multipliers and zero points, in the order in which the kernel reads them.
  std::string (*pack)(const Layer& layer, const KernelSpec& spec);
  // For a kernel that takes its sizes when it runs, and for op::Products: it replaces the plan's count.
  Size (*open_units)(const KernelSpec& spec);
  // For a dense layer. Null, or nothing, unless each weight is stored by itself.
  std::optional<WeightPlaces> (*weight_places)(const Layer& layer, const KernelSpec& spec) = nullptr;
};

// Hands out aligned parts of a kernel's scratch memory.
class ScratchLayout {
 public:
  // REQUIRES: all parts before it have known sizes. A part whose size is open goes last, so that offsets stay numbers.
  int64_t Reserve(const Size& bytes) { return ReserveAnywhere(bytes).known_value(); }
  Size ReserveAnywhere(const Size& bytes) { return std::exchange(size_, size_ + RoundedUp(bytes, kAlignment)); }
  const Size& size() const { return size_; }

 private:
  Size size_ = 0;
};

}  // namespace hone
