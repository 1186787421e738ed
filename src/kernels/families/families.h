// From a schedule to its family and its plan.
#pragma once

#include "src/kernels/schedule/family.h"

namespace hone {

struct NumberedFamily {
  uint32_t number;
  const Family* family;
};

std::span<const NumberedFamily> AllFamilies();

// Those that apply. There is always one.
std::vector<NumberedFamily> FamiliesFor(const Task& task, const Isa& isa);

// The number of the family that a schedule means. An `algorithm` of 0 means gemm, or for a depthwise task the family
// that `row_parts` implies.
uint32_t FamilyNumberOf(const Task& task, const Isa& isa, const Schedule& schedule);

// Fails if the schedule is illegal. The plan's own schedule has an `algorithm` only where 0 would mean another family.
absl::StatusOr<PlanPtr> MakePlan(const Task& task, const Isa& isa, const Schedule& schedule);

}  // namespace hone
