// Times that no log has, on the nominal core of schedule/estimate.h.
#pragma once

#include "src/kernels/target/target.h"
#include "src/kernels/task/task.h"
#include "src/model/graph/graph.h"

namespace hone::quantize {

// With its default schedule.
absl::StatusOr<double> EstimateTaskMicroseconds(const Task& task, const Target& target, int threads);

// For a node of an optimized graph, at the usual sizes: all of it, or for a task what its trials leave out.
double EstimateOtherMicroseconds(const Graph& graph, const Node& node, bool is_task, const Target& target, int threads);

}  // namespace hone::quantize
