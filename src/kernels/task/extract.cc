#include "src/kernels/task/extract.h"

#include <map>

#include "src/kernels/task/layer_work.h"
#include "src/model/graph/nesting.h"

namespace hone {
namespace {

class TaskCollector {
 public:
  void AddModel(const SizedModel& model) {
    const std::vector<RegionWork> work = WorkOfLayers(model);
    for (size_t region = 0; region < work.size(); ++region) AddRegion(model.regions[region], work[region]);
  }

  std::vector<TaskUses> Take() { return std::move(tasks_); }

 private:
  void AddRegion(const Graph& graph, const RegionWork& work) {
    const std::vector<int64_t> turns = CountTurns(graph);
    for (size_t number = 0; number < graph.nodes.size(); ++number) {
      const Node& node = graph.nodes[number];
      const std::optional<Layer> layer = LayerOf(graph, node);
      if (!layer) {
        ++position_;
        continue;
      }
      AddUses(work.at(&node), ValuesOf(*layer), graph.origins[node.origin].name, turns[number]);
    }
  }

  void AddUses(const LayerWork& work, const ValueClass& values, const std::string& layer, int64_t turns) {
    const Task& task = work.task;
    const auto [entry, added] = index_of_.emplace(Key(task), tasks_.size());
    if (added) tasks_.push_back({task, entry->first});
    const size_t index = entry->second;
    TaskUses& uses = tasks_[index];
    uses.is_open = uses.is_open || work.is_open();
    for (int64_t turn = 0; turn < turns; ++turn) {
      uses.layers.push_back(layer);
      uses.positions.push_back(position_++);
    }
    const int64_t alike = ++uses_with_values_[{index, values}];
    if (alike > uses_with_values_[{index, uses.values}]) uses.values = values;
  }

  std::vector<TaskUses> tasks_;
  std::map<std::string, size_t> index_of_;
  std::map<std::pair<size_t, ValueClass>, int64_t> uses_with_values_;
  int position_ = 0;  // Each use takes one, and so does each other node.
};

}  // namespace

std::optional<Layer> LayerOf(const Graph& graph, const Node& node) {
  if (const auto* products = node.As<op::Products>())
    return Layer{.input_types = graph.types(node.inputs), .products = *products};
  const auto* conv = node.As<op::Conv>();
  if (conv == nullptr || graph.type(node.inputs[0]).dtype == DType::kInt32) return std::nullopt;
  const Array* weights = graph.constant(node.inputs[1]);
  const Array* bias = graph.constant(node.inputs[2]);
  const std::vector<TensorType> types = graph.types(node.inputs);
  if (weights != nullptr && bias != nullptr) return Layer{*conv, types, *weights, *bias};
  if (!TakesArrivingWeights(*conv, types[1])) return std::nullopt;
  return Layer{
      .conv = *conv, .input_types = types, .weights = Array(types[1]), .bias = Array(types[2]), .weights_arrive = true};
}

std::vector<TaskUses> ExtractTasks(const SizedModel& optimized) {
  TaskCollector collector;
  collector.AddModel(optimized);
  return collector.Take();
}

std::vector<TaskUses> ExtractTasks(const std::vector<SizedModel>& optimized) {
  TaskCollector collector;
  for (const SizedModel& model : optimized) collector.AddModel(model);
  return collector.Take();
}

}  // namespace hone
