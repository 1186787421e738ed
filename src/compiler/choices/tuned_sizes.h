// Finds the sizes at which the layers with open axes were tuned. The log knows tasks and not models, so this is
// inferred: tuning a model at other sizes scales the work of all its layers alike.
#pragma once

#include "src/kernels/task/layer_work.h"
#include "src/records/book/lookup.h"

namespace hone {

// For each open layer that a record can serve, the task of that record. Layers that follow the same symbols take the
// scale at which most of them have one, and among such scales the nearest to the usual sizes.
std::map<const Node*, Task> FindTunedSizes(const RegionWork& work, const ScheduleBook& book, const Target& target,
                                           int threads);

}  // namespace hone
