// The weights of short sums: a step for each step of each turn, and after each tile's panels a trailer.
//
//   | sum(w) of each channel, as int32 | level 0: the most energy of each span, as uint16 | level 1: ...
#pragma once

#include "src/kernels/families/short_sums/plan.h"
#include "src/kernels/parts/packed_layout.h"

namespace hone::short_sums {

// Whether inputs keep all their 8 bits, and so have no high parts.
inline bool TakesWholeBytes(const KernelSpec& spec) {
  return spec.plan().dot.multiply.kind == Multiply::kSmull || spec.values().has_small_weights();
}
// Whole bytes are halved, so that two of their squares fit in 16 bits.
inline int64_t EnergyUnit(const KernelSpec& spec) { return TakesWholeBytes(spec) ? 2 : 1; }
// Those that the kernel must take out. Small weights are stored less theirs.
inline ValueClass::WeightZeroPoints ZeroPointsLeft(const KernelSpec& spec) {
  return spec.values().has_small_weights() ? ValueClass::kNone : spec.values().weight_zero_points;
}

// Of a table with an energy for each level and span, as the trailer has and as staging writes. So many spans are
// compared at a time.
inline constexpr int64_t kSpansTogether = 8;
inline int64_t EnergyRowBytes(const ShortSumsPlan& plan) { return RoundUp(plan.spans(), kSpansTogether) * 2; }
inline int64_t EnergyTableBytes(const ShortSumsPlan& plan) { return plan.levels() * EnergyRowBytes(plan); }
template <typename Number>
Number EnergyOffset(const ShortSumsPlan& plan, Number span, int64_t level) {
  return span * 2 + level * EnergyRowBytes(plan);
}
// From the start of the trailer.
inline int64_t MostEnergiesOffset(const ShortSumsPlan& plan) { return plan.channels.tile * 4; }

PackedLayout LayOutWeights(const KernelSpec& spec);
std::string Pack(const Layer& layer, const KernelSpec& spec);

}  // namespace hone::short_sums
