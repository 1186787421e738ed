// The instructions that multiply and accumulate. Each is exact, and has a lowering in VectorBuilder.
#pragma once

#include "src/model/graph/tensor_type.h"

namespace hone {

// It multiplies `depth` activations by as many weights for each 32-bit lane, and adds the products to the lane.
struct Multiply {
  enum Kind : uint8_t { kFloat, kPmaddwd, kPmaddubsw, kVpdpwssd, kVpdpbusd, kTdpbusd, kSmlal, kSmull, kSdot, kSmmla };

  Kind kind;
  // The type of activations. Weights are int8 beside bytes, and of the same type beside the others.
  DType operand;
  int64_t depth;
  // pmaddwd does not accumulate, so it takes an addition too, and a register for its product.
  int64_t instructions = 1;
  int64_t temporaries = 0;
  // 2 for a matrix instruction, which takes two pixels, each twice as deep, by half as many channels.
  int64_t pixels = 1;
  // It works on AMX's tile registers, and not on vectors. Each row of a tile is a vector of sums.
  bool on_tiles = false;

  constexpr bool is_arm() const { return kind >= kSmlal; }

  // Multiply-adds in each lane, in the time of one vector instruction.
  constexpr double rate() const {
    constexpr int64_t kTileRowsInThatTime = 8;  // A row of 16 times the depth each cycle, against two vectors.
    return static_cast<double>(depth * (on_tiles ? kTileRowsInThatTime : pixels)) / static_cast<double>(instructions);
  }
};

// Every ISA has this one. Without fused multiply-add, its product needs a register.
inline constexpr Multiply kFloatMultiply = {
    .kind = Multiply::kFloat, .operand = DType::kFloat32, .depth = 1, .temporaries = 1};

// It is in no ISA's list, because it saturates: 255 * 127 * 2 exceeds int16. It is exact where one side has 4 bits.
inline constexpr Multiply kPmaddubsw = {
    .kind = Multiply::kPmaddubsw, .operand = DType::kUInt8, .depth = 4, .instructions = 3, .temporaries = 2};
inline constexpr Multiply kPmaddwd = {
    .kind = Multiply::kPmaddwd, .operand = DType::kInt16, .depth = 2, .instructions = 2, .temporaries = 1};
inline constexpr Multiply kVpdpwssd = {.kind = Multiply::kVpdpwssd, .operand = DType::kInt16, .depth = 2};
inline constexpr Multiply kVpdpbusd = {.kind = Multiply::kVpdpbusd, .operand = DType::kUInt8, .depth = 4};

// AMX has 8 tile registers of up to 16 rows by 64 bytes. A tile of weights is 16 of vpdpbusd's vectors, one to a row.
inline constexpr Multiply kTdpbusd = {
    .kind = Multiply::kTdpbusd, .operand = DType::kUInt8, .depth = 4, .on_tiles = true};
inline constexpr int64_t kTileRegisters = 8;
inline constexpr int64_t kTileRows = 16;
inline constexpr int64_t kTileRowBytes = 64;

inline constexpr Multiply kSmlal = {.kind = Multiply::kSmlal, .operand = DType::kInt16, .depth = 1};
// These two are for runs of steps that stay in 16 bits, which cost what is stated here. They saturate or wrap unless
// the values allow it: see src/kernels/families/short_sums/exactness.h.
inline constexpr Multiply kShortPmaddubsw = {
    .kind = Multiply::kPmaddubsw, .operand = DType::kUInt8, .depth = 4, .instructions = 2, .temporaries = 1};
inline constexpr Multiply kShortSmull = {.kind = Multiply::kSmull, .operand = DType::kInt8, .depth = 2};
inline constexpr Multiply kSdot = {.kind = Multiply::kSdot, .operand = DType::kInt8, .depth = 4};
inline constexpr Multiply kSmmla = {.kind = Multiply::kSmmla, .operand = DType::kInt8, .depth = 4, .pixels = 2};

}  // namespace hone
