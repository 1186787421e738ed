#include "cli/driver/inspect.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/task/layer_work.h"
#include "src/model/graph/nesting.h"
#include "src/model/passes/passes.h"

namespace hone::driver {

namespace {

int64_t CountMacs(const SizedModel& optimized) {
  const Graph& graph = optimized.RegionAt(optimized.usual_sizes);
  Substitution usually = SubstitutingValues(graph.sizes.usual);
  const std::vector<int64_t> turns = CountTurns(graph);
  int64_t macs = 0;
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    if (const std::optional<Layer> layer = LayerOf(graph, graph.nodes[node]))
      macs += usually(MacsOf(*layer)).known_value() * turns[node];
  }
  return macs;
}

}  // namespace

absl::StatusOr<Inspection> Inspect(const InspectOptions& options, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveCpus(options.cpus));
  HONE_ASSIGN_OR_RETURN(const ImportedModel model,
                        LoadModel(options.model.path, {.sizes = options.model.sizes, .with_parts = true}, callbacks));
  Inspection inspection = {
      .format = model.format, .sha256 = model.sha256, .target = targets.front(), .parts = model.parts};
  HONE_ASSIGN_OR_RETURN(inspection.sized, OptimizeModel(model.sized, targets.front().activations()));
  inspection.graph = inspection.sized.RegionAt(inspection.sized.usual_sizes);
  std::vector<SizedModel> run_by_hone;
  for (const SizedModel& part : model.parts.models) {
    HONE_ASSIGN_OR_RETURN(run_by_hone.emplace_back(), OptimizeModel(part, targets.front().activations()));
  }
  if (run_by_hone.empty()) run_by_hone = {inspection.sized};
  inspection.tasks = ExtractTasks(run_by_hone);
  for (const SizedModel& each : run_by_hone) inspection.macs += CountMacs(each);
  for (const TaskUses& uses : inspection.tasks) inspection.task_macs += Macs(uses.task) * uses.count();
  return inspection;
}

}  // namespace hone::driver
