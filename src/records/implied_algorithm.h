// Stored schedules may have no `algorithm`. They then mean gemm, or for a depthwise task the family that `row_parts`
// implies. Every reader of stored schedules fills it in, so that no other code meets a schedule without one.
#pragma once

#include "src/kernels/schedule/schedule.h"

namespace hone {

// Both leave the schedule as it is if the task's key cannot be read.
Schedule WithAlgorithm(const std::string& key, Schedule stored);
Schedule WithoutImpliedAlgorithm(const std::string& key, Schedule schedule);

}  // namespace hone
