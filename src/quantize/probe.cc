#include "src/quantize/probe.h"

#include "src/kernels/cpu/cpus.h"

namespace hone::quantize {

absl::StatusOr<Probe> Probe::Compile(Graph graph, const TensorIds& inner, int threads) {
  Probe probe;
  for (const TensorId id : inner) {
    if (probe.places_.emplace(id, graph.outputs.size()).second) graph.outputs.push_back({"", id});
  }
  for (const Port& port : graph.outputs) probe.results_.emplace_back(graph.type(port.tensor));
  const BuildOptions options = {{NativeTarget()}, {.name = "probe", .threads = threads}};
  HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanBuild(graph, ScheduleBook(), options));
  HONE_ASSIGN_OR_RETURN(probe.model_, LoadedModel::Load(std::move(plan), options.object));
  return probe;
}

absl::Status Probe::Run(const std::vector<Array>& inputs) {
  std::vector<const void*> from(inputs.size());
  std::vector<void*> to(results_.size());
  std::ranges::transform(inputs, from.begin(), [](const Array& array) { return array.data(); });
  std::ranges::transform(results_, to.begin(), [](Array& array) { return array.data(); });
  return model_.Run(from, to);
}

const Array& Probe::ValueOf(TensorId id) const {
  HONE_CHECK(places_.contains(id));
  return results_[places_.at(id)];
}

}  // namespace hone::quantize
