// A dot step: one of the ISA's multiply instructions, at a schedule's vector width.
#pragma once

#include "src/kernels/schedule/schedule.h"
#include "src/kernels/target/target.h"

namespace hone {

struct Dot {
  Multiply multiply = kFloatMultiply;
  int64_t lanes = 0;              // Channels in a vector.
  int64_t depth = 1;              // Activations of one pixel that a step takes.
  int64_t free_registers = 0;     // Those of the ISA, less the instruction's temporaries.
  int64_t lanes_per_channel = 1;  // Neighbouring 32-bit lanes that hold parts of one channel's sum.

  // Fails if the ISA has no such vectors, or if the schedule's register tile cannot be meant for it.
  static absl::StatusOr<Dot> Make(const Isa& isa, const Multiply& multiply, const Schedule& schedule);

  DType operand() const { return multiply.operand; }
  int64_t pixels() const { return multiply.pixels; }
  // Weights that a step takes for one vector of channels.
  int64_t elements() const { return lanes * depth; }
  int64_t sum_lanes() const { return lanes * lanes_per_channel; }

  // Arm can multiply by one element of a register. If each of a tile's pixels can have one, this is how many steps of
  // its inputs one load brings; otherwise it is 1.
  int64_t StepsInOneLoad(int64_t tile_pixels, int64_t tile_vectors) const;

  // Whether the sums of a register tile fit, beside its shorter side, which is held while the longer one streams past.
  absl::Status CheckTileFits(int64_t tile_pixels, int64_t tile_vectors) const;
};

}  // namespace hone
