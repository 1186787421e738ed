#include "src/model/passes/passes.h"

#include <set>
#include <tuple>

namespace hone {
namespace {

// Until now a float tensor may be larger than the limit, in case it is only a step of a quantized layer.
absl::Status CheckTensorsThatAreLeft(Graph& graph) {
  std::set<std::tuple<DType, SizeList, int>> seen;
  for (const Node& node : graph.nodes) {
    for (const TensorIds* side : {&node.inputs, &node.outputs}) {
      for (const TensorId tensor : *side) {
        const TensorType& type = graph.type(tensor);
        HONE_RETURN_IF_ERROR(WithContext(CheckLimits(type), graph.origins[node.origin].Describe()));
        const int body = graph.tensors[tensor].body;
        if (type.shape.known() || !seen.emplace(type.dtype, type.shape, body).second) continue;
        Needs needs;
        HONE_RETURN_IF_ERROR(needs.Add(WithinLimit(type), "a tensor of ", type, kTooLarge));
        for (const Requirement& limit : needs.Take())
          graph.sizes.Require({limit.comparison, limit.cause, node.origin, body});
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Graph> Canonicalize(Graph graph, DType activations) {
  graph = passes::SinkIntoBranches(std::move(graph));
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

absl::StatusOr<Graph> Optimize(Graph imported, DType activations) {
  HONE_ASSIGN_OR_RETURN(Graph canonical, Canonicalize(std::move(imported), activations));
  return FuseKernels(std::move(canonical));
}

absl::StatusOr<SizedModel> OptimizeModel(const SizedModel& imported, DType activations) {
  HONE_ASSIGN_OR_RETURN(SizedModel model, passes::GrowCachesInPlace(imported));
  // The passes are given each graph to keep, because a copy of a large one takes hundreds of megabytes.
  for (Graph& region : model.regions) {
    HONE_ASSIGN_OR_RETURN(region, Optimize(std::move(region), activations));
  }
  return model;
}

}  // namespace hone
