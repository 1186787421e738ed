// Fits a schedule that was tuned for one thread count to another.
#pragma once

#include "src/kernels/schedule/plan.h"

namespace hone {

// Threads share a layer by its cache blocks, and a schedule for few threads may have too few. This gives `lent` if it
// has enough, or else the same with smaller blocks. Null if most threads would still be idle where `usual` uses them.
PlanPtr FitToThreads(const PlanPtr& lent, const Plan& usual, const Task& task, const Isa& isa, int threads);

}  // namespace hone
