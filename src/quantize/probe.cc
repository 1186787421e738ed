#include "src/quantize/probe.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/cpu/machine.h"
#include "src/model/graph/nesting.h"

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
  TensorIds observed;
  for (const TensorId id : inner) {
    if (graph.tensors[id].body != 0) {
      if (probe.in_bodies_.emplace(id, TensorType{graph.type(id).dtype, {0}}).second) observed.push_back(id);
    } else if (probe.places_.emplace(id, graph.outputs.size()).second) {
      graph.outputs.push_back({"", id});
    }
  }
  graph = WithObservers(std::move(graph), observed);
  const BuildOptions options = {{NativeTarget()}, {.name = "probe", .threads = UsableThreads()}};
  HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanBuild(model, ScheduleBook(), options));
  HONE_ASSIGN_OR_RETURN(probe.model_, LoadedModel::Load(std::move(plan), options.object));
  probe.model_.set_seed(0);  // Models that are compared draw the same noise.
  return probe;
}

absl::Status Probe::Run(const std::vector<Array>& inputs) {
  results_.clear();
  HONE_ASSIGN_OR_RETURN(results_, model_.Run(inputs));
  for (auto& [id, values] : in_bodies_) {
    std::string bytes;
    for (const Array& turn : model_.TakeObserved(id)) absl::StrAppend(&bytes, turn.bytes());
    values = Array::FromBytes({values.dtype(), {std::ssize(bytes) / SizeOf(values.dtype())}}, bytes);
  }
  return absl::OkStatus();
}

const Array& Probe::ValueOf(TensorId id) const {
  if (in_bodies_.contains(id)) return in_bodies_.at(id);
  HONE_CHECK(places_.contains(id));
  return results_[places_.at(id)];
}

}  // namespace hone::quantize
