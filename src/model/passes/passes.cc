#include "src/model/passes/passes.h"

#include "src/model/builder/fold_memory.h"

namespace hone {
namespace {

// Until now a float tensor may be larger than the limit, in case it is only a step of a quantized layer.
absl::Status CheckTensorsThatAreLeft(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    for (const TensorIds* side : {&node.inputs, &node.outputs}) {
      for (const TensorId tensor : *side) {
        if (const absl::Status limits = CheckLimits(graph.type(tensor)); !limits.ok())
          return WithContext(limits, graph.origins[node.origin].Describe());
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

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
  HONE_ASSIGN_OR_RETURN(graph, passes::FuseProducts(graph));
  HONE_RETURN_IF_ERROR(CheckTensorsThatAreLeft(graph));
  return graph;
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
