// Why sums in 16 bits give the bytes of the direct sum, for any weights and any input.
//
// A channel's products go to two int16 lanes. Of the inputs a to h, on x86-64 and on Arm:
//
//   lane 0    a b     e f          a   c   e   g
//   lane 1        c d     g h        b   d   f   h
//
//  1. Each input is split as x = base + low + 128 * high, with `low` from 0 to 127. That holds for any base, so a poor
//     one only costs time. x86-64 adds two products with saturation, which cannot happen, since 2 * 127 * 128 < 2^15.
//     Nor can it for whole bytes if no weight is beyond 64, and Arm does not saturate. There `low` is all of x.
//  2. The additions along a run wrap. A lane that starts at -centre * sum(w) therefore ends at
//     S = sum((low - centre) * w), modulo 2^16, which is S itself if |S| < 2^15.
//  3. By the Cauchy-Schwarz inequality, S^2 <= sum((low - centre)^2) * sum(w^2). The first factor is the run's
//  *energy*.
//     Staging measures it for each lane, rounded up, and keeps the largest of a tile of pixels. The packer stores for
//     each tile of channels the most energy that all its lanes can bear. The kernel compares the two, and takes the
//     longest runs that pass. An energy that has saturated passes nowhere.
//  4. Where even the shortest runs fail, each step is widened to 32 bits at once, which (1) alone makes exact.
//  5. High parts are -1, 0 or 1, and are multiplied only for the steps that have any. kStepsOfHighParts of them fit in
//     16 bits, whatever the weights. A tile in which most steps have some is not split, but widened to 16 bits.
//  6. (base + centre) * sum(w) is added in 32 bits, where it wraps as the reference's sum does.
#pragma once

#include <algorithm>
#include <cstdint>

namespace hone::short_sums {

inline constexpr int64_t kSaturatedEnergy = UINT16_MAX;

// Step 3. `squares` is the lane's sum(w^2), and the energy counts the distances from the centre in multiples of `unit`.
constexpr int64_t MostEnergy(int64_t squares, int64_t unit) {
  constexpr int64_t kMostSquare = int64_t{INT16_MAX} * INT16_MAX;
  return std::min(kMostSquare / std::max<int64_t>(squares * unit * unit, 1), kSaturatedEnergy - 1);
}

// Step 5. A step adds two products to a lane.
inline constexpr int64_t kStepsOfHighParts = INT16_MAX / (2 * -INT8_MIN);

}  // namespace hone::short_sums
