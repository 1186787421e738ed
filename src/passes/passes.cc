#include "src/passes/passes.h"

#include "src/graph_builder/fold_memory.h"

namespace hone {

absl::StatusOr<Graph> Canonicalize(Graph graph, DType activations) {
  HONE_ASSIGN_OR_RETURN(graph, passes::PropagateLayout(graph));
  HONE_ASSIGN_OR_RETURN(graph, passes::FoldChannelConstants(graph));
  HONE_ASSIGN_OR_RETURN(graph, passes::HoistQuantize(graph));
  HONE_ASSIGN_OR_RETURN(graph, passes::ChooseSignedness(graph, activations));
  HONE_ASSIGN_OR_RETURN(graph, passes::FuseQuantized(graph));
  passes::MarkSlowNodes(graph);
  return graph;
}

absl::StatusOr<Graph> FuseKernels(Graph graph) {
  HONE_ASSIGN_OR_RETURN(graph, passes::FoldIntoConvs(graph));
  HONE_ASSIGN_OR_RETURN(graph, passes::JoinElementwise(graph));
  HONE_ASSIGN_OR_RETURN(graph, passes::HoistMaps(graph));
  HONE_ASSIGN_OR_RETURN(graph, passes::JoinElementwise(graph));
  HONE_ASSIGN_OR_RETURN(graph, passes::MakeTables(graph));
  HONE_ASSIGN_OR_RETURN(graph, passes::FoldTables(graph));
  HONE_ASSIGN_OR_RETURN(graph, passes::FoldTails(graph));
  HONE_ASSIGN_OR_RETURN(graph, passes::FuseRows(graph));
  return passes::FuseProducts(graph);
}

absl::StatusOr<Graph> Optimize(const Graph& imported, DType activations) {
  HONE_ASSIGN_OR_RETURN(Graph canonical, Canonicalize(imported, activations));
  return FuseKernels(std::move(canonical));
}

absl::StatusOr<SizedModel> OptimizeModel(const SizedModel& imported, DType activations) {
  std::optional<FoldMemory> memory;
  if (!imported.axes.empty()) memory.emplace();
  return imported.Transformed([&](const SizedGraph& region) -> absl::StatusOr<SizedGraph> {
    HONE_ASSIGN_OR_RETURN(SizedGraph canonical,
                          region.Transformed([&](const Graph& sample) { return Canonicalize(sample, activations); }));
    HONE_ASSIGN_OR_RETURN(canonical, passes::UnrollOpenImages(std::move(canonical)));
    return canonical.Transformed(FuseKernels);
  });
}

}  // namespace hone
