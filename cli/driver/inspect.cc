#include "cli/driver/inspect.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/task/layer_work.h"
#include "src/model/graph/nesting.h"
#include "src/model/passes/passes.h"

namespace hone::driver {

absl::StatusOr<Inspection> Inspect(const InspectOptions& options, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveCpus(options.cpus));
  HONE_ASSIGN_OR_RETURN(const ImportedModel model, LoadModel(options.model, callbacks));
  Inspection inspection = {.format = model.format, .sha256 = model.sha256};
  HONE_ASSIGN_OR_RETURN(inspection.sized, OptimizeModel(model.sized, targets.front().activations()));
  inspection.tasks = ExtractTasks(inspection.sized);
  const Graph& graph = inspection.graph = inspection.sized.RegionAt(inspection.sized.usual_sizes);
  Substitution usually = SubstitutingValues(graph.sizes.usual);
  const std::vector<int64_t> turns = CountTurns(graph);
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    if (const std::optional<Layer> layer = LayerOf(graph, graph.nodes[node]))
      inspection.macs += usually(MacsOf(*layer)).known_value() * turns[node];
  }
  for (const TaskUses& uses : inspection.tasks) inspection.task_macs += Macs(uses.task) * uses.count();
  return inspection;
}

}  // namespace hone::driver
