// Finds the tasks of a graph whose kernels have been fused.
#pragma once

#include <optional>
#include <vector>

#include "src/kernels/task/value_class.h"
#include "src/model/graph/sized_model.h"

namespace hone {

// Nothing unless the node is op::Products, or an 8-bit, blocked or float convolution. Only the last can do without
// constant weights.
std::optional<Layer> LayerOf(const Graph& graph, const Node& node);

struct TaskUses {
  Task task;
  std::string key;
  std::vector<std::string> layers;  // The user's name for each use. Each turn of a loop is one.
  std::vector<int> positions;       // Of each use among the graph's nodes.
  ValueClass values;                // That most uses have. Trials run with it.
  bool is_open = false;             // A use has open sizes, so that a task of other sizes may serve it.

  int64_t count() const { return std::ssize(layers); }
};

// The distinct tasks in order of first use. Under open axes, they are those of the usual sizes.
std::vector<TaskUses> ExtractTasks(const SizedModel& optimized);

// The same for models that run one after another.
std::vector<TaskUses> ExtractTasks(const std::vector<SizedModel>& optimized);

}  // namespace hone
