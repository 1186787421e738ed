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

// Fails if the schedule is illegal.
absl::StatusOr<PlanPtr> MakePlan(const Task& task, const Isa& isa, const Schedule& schedule);

}  // namespace hone
