// The layout of the weights that several sizes of a layer share. It is that of a default, so that each size can be
// tuned by itself, on any worker and in any order.
#pragma once

#include "src/kernels/schedule/plan.h"

namespace hone {

// A plan of the task that has that layout. Null if the task shares no weights, or if the layout does not suit its size.
PlanPtr PlanOfSharedWeights(const Task& task, const Isa& isa);

// As MakePlan, but null too for another layout than that one. Defaults and the search keep to this. A stored schedule
// need not, so it stays in use when a later hone has another default.
PlanPtr PlanThatSharesWeights(const Task& task, const Isa& isa, const Schedule& schedule);

}  // namespace hone
