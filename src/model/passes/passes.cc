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
  HONE_ASSIGN_OR_RETURN(graph, passes::PropagateLayout(passes::SinkIntoBranches(graph)));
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
  HONE_ASSIGN_OR_RETURN(const SizedModel model, passes::GrowCachesInPlace(imported));
  return model.Transformed([&](const Graph& region) { return Optimize(region, activations); });
}

}  // namespace hone
