// The schedules to use until some have been timed. They are pure functions of their arguments.
#pragma once

#include "src/kernels/families/families.h"

namespace hone {

// For each algorithm that can compute the task, the plan with the lowest estimate; the lowest of all, after its
// family's margin, comes first.
std::vector<PlanPtr> DefaultOfEachAlgorithm(const Task& task, const Isa& isa, int threads);

// Their schedules. Fails only if no schedule keeps scratch memory within bounds.
absl::StatusOr<std::vector<Schedule>> DefaultSchedules(const Task& task, const Isa& isa, int threads);

// The first of those: the task's default.
absl::StatusOr<Schedule> DefaultSchedule(const Task& task, const Isa& isa, int threads);

}  // namespace hone
