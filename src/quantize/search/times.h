// What each choice costs on each CPU.
//
// For each precision, the model is written with that one wherever it is on offer. The times of its tasks come from the
// log, and those of the kernels between them from their bytes and operations.
#pragma once

#include "src/quantize/search/time_source.h"
#include "src/quantize/search/units.h"
#include "src/quantize/search/workshop.h"

namespace hone::quantize {

// Sets the times and the cost of each offer. For each CPU, it gives whether the log had all tasks in the end. The
// others get the estimate that picks default schedules.
absl::StatusOr<std::vector<bool>> FindTimes(const Workshop& shop, const TimeSource& source, Units& units);

}  // namespace hone::quantize
