// The two planners behind MakePlan, and what they share.
#pragma once

#include "src/schedule/plan.h"

namespace hone {

absl::StatusOr<Plan> PlanGemm(const Task& task, const Dot& dot, const Schedule& wanted);
absl::StatusOr<Plan> PlanDepthwise(const Task& task, const Dot& dot, const Schedule& wanted);

// It keeps compile time in bounds.
inline constexpr int64_t kMaxUnrolledDots = 320;

inline uint32_t Knob(int64_t value) { return static_cast<uint32_t>(value); }
inline bool IsPowerOfTwoUpTo(int64_t value, int64_t limit) { return value <= limit && (value & (value - 1)) == 0; }
inline int64_t InputsFor(const Task::Axis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride() + ToWindow(axis).extent();
}

inline absl::Status CheckScratch(const Shape& sizes) {
  constexpr double kMaxScratchBytes = 0x1p31;
  double bytes = 1;
  for (const int64_t size : sizes) bytes *= static_cast<double>(size);
  return bytes < kMaxScratchBytes ? absl::OkStatus() : Invalid("its scratch memory would be too large");
}

}  // namespace hone
