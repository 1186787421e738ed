// Settles how each task of a graph runs: its plan, and which neighbours it is fused with by rows.
#pragma once

#include <map>

#include "src/kernels/task/layer_work.h"
#include "src/records/book/lookup.h"

namespace hone {

struct TaskChoice {
  Task task;
  int64_t count = 0;
  Choice choice;
  // A use has open sizes, so that a record of the same layer at other sizes may serve it.
  bool is_open = false;
  // Its record is of a search that could not try tiles, and the default would use them.
  bool misses_tiles = false;
  // Uses whose values give other code than the trial of the chosen schedule ran.
  int64_t unlike_trial = 0;
  // Uses that copy their input, because its writer or another reader cannot take the view that the trial had.
  int64_t without_view = 0;
  // Uses whose weights found no room for the chosen schedule, by the algorithm that they take instead.
  std::map<std::string, int64_t> without_room;
  // The default's algorithm, if that replaces a tuned one whose larger weights would not stay in the cache.
  std::optional<std::string> for_the_cache;
};

// Bytes that algorithms add to the layers' own weights.
struct ExtraWeights {
  int64_t room = 0;
  int64_t wanted = 0;
  int64_t taken = 0;
};

struct TaskCall {
  Task task;  // If the layer has open extents, it is the layer at the sizes that the plan is for.
  ValueClass values;
  PlanPtr plan;
  size_t choice = 0;            // Its place in TaskCalls::tasks.
  bool joins_previous = false;  // It is in one kernel with the node before it.
  bool joins_next = false;
  Between between;
  Size images = 1;  // See LayerWork.
  bool has_open_extents = false;

  // Whether both go through their tensors in the same known steps, as a view or a fused kernel needs.
  bool IsInStepWith(const TaskCall& other) const {
    return images == other.images && !has_open_extents && !other.has_open_extents;
  }
};

struct TaskCalls {
  std::vector<TaskChoice> tasks;  // Those that are tuned, in order of first use.
  std::map<const Node*, TaskCall> of_node;
  ExtraWeights extra_weights;
};

// What a CPU variant is planned for.
struct VariantOptions {
  Target target;
  int threads = 1;
  int64_t weight_room = 0;  // See weight_room.h.
};

// For all regions of a model that has been optimized.
absl::StatusOr<TaskCalls> PlanTaskCalls(const SizedModel& model, const ScheduleBook& book,
                                        const VariantOptions& options);

}  // namespace hone
