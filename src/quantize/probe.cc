#include "src/quantize/probe.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/cpu/machine.h"

namespace hone::quantize {
namespace {

int UsableThreads() {
  int threads = 8;  // One image gains little from more.
  while (threads > 1 && !CheckThreadsFit(threads).ok()) --threads;
  return threads;
}

}  // namespace

absl::StatusOr<Probe> Probe::Compile(SizedModel model, const TensorIds& inner) {
  HONE_CHECK(model.regions.size() == 1);
  Graph& graph = model.regions[0];
  Probe probe;
  for (const TensorId id : inner) {
    if (probe.places_.emplace(id, graph.outputs.size()).second) graph.outputs.push_back({"", id});
  }
  const BuildOptions options = {{NativeTarget()}, {.name = "probe", .threads = UsableThreads()}};
  HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanBuild(model, ScheduleBook(), options));
  HONE_ASSIGN_OR_RETURN(probe.model_, LoadedModel::Load(std::move(plan), options.object));
  return probe;
}

absl::Status Probe::Run(const std::vector<Array>& inputs) {
  results_.clear();
  HONE_ASSIGN_OR_RETURN(results_, model_.Run(inputs));
  return absl::OkStatus();
}

const Array& Probe::ValueOf(TensorId id) const {
  HONE_CHECK(places_.contains(id));
  return results_[places_.at(id)];
}

}  // namespace hone::quantize
