#include "src/kernels/schedule/estimate.h"

#include <algorithm>
#include <cmath>

namespace hone {

// Results are narrowed four vectors at a time, and each run is one store.
double EpilogueCycles(const Task& task, double accumulators, double runs) {
  const double groups = std::ceil(accumulators / 4);
  const double per_vector = task.residual_type() != Task::NONE ? 12 : 3;
  return (accumulators * per_vector + groups * 6 + std::max(runs - groups, 0.0)) / kVectorPorts;
}

}  // namespace hone
