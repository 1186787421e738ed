#include "src/task/extract.h"

#include <map>

namespace hone {

std::optional<Layer> LayerOf(const Graph& graph, const Node& node) {
  if (const auto* products = node.As<op::Products>())
    return Layer{.input_types = graph.types(node.inputs), .products = *products};
  const auto* conv = node.As<op::Conv>();
  if (conv == nullptr || graph.type(node.inputs[0]).dtype == DType::kInt32) return std::nullopt;
  const Array* weights = graph.constant(node.inputs[1]);
  const Array* bias = graph.constant(node.inputs[2]);
  if (weights == nullptr || bias == nullptr) return std::nullopt;
  return Layer{*conv, graph.types(node.inputs), *weights, *bias};
}

std::vector<TaskUses> ExtractTasks(const Graph& graph) {
  std::vector<TaskUses> tasks;
  std::map<std::string, size_t> index_of;
  std::map<std::pair<size_t, ValueClass>, int64_t> uses_with_values;
  const std::vector<int64_t> turns = CountTurns(graph);
  int later_turns = 0;  // Of the tasks so far. Each takes a position of its own.
  for (int number = 0; number < std::ssize(graph.nodes); ++number) {
    const Node& node = graph.nodes[number];
    const std::optional<Layer> layer = LayerOf(graph, node);
    if (!layer) continue;
    const Task task = TaskOf(*layer);
    const auto [entry, added] = index_of.emplace(Key(task), tasks.size());
    if (added) tasks.push_back({task, entry->first});
    const size_t index = entry->second;
    TaskUses& uses = tasks[index];
    for (int64_t turn = 0; turn < turns[number]; ++turn) {
      if (turn > 0) ++later_turns;
      uses.layers.push_back(graph.origins[node.origin].name);
      uses.positions.push_back(number + later_turns);
    }
    const ValueClass values = ValuesOf(*layer);
    const int64_t alike = ++uses_with_values[{index, values}];
    if (alike > uses_with_values[{index, uses.values}]) uses.values = values;
  }
  return tasks;
}

}  // namespace hone
