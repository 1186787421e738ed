// The passes, in order. Between the importers and here, and after each pass, a graph prints with ToString.
#pragma once

#include "src/model/graph/sized_model.h"

namespace hone {

// Recognises quantized operators, which settles what the model computes: the reference interprets this graph.
// Inner 8-bit activations get the type `activations`, which changes no result.
absl::StatusOr<Graph> Canonicalize(Graph graph, DType activations);

// Fuses a canonical graph into kernels. That changes no byte, except that float32 products may fuse their
// multiply-adds. Afterwards no Clamp, Quantize, Dequantize or QuantizedAdd is left.
absl::StatusOr<Graph> FuseKernels(Graph graph);

// Both, in that order.
absl::StatusOr<Graph> Optimize(Graph imported, DType activations);

// The same for each size of a model's open axes. A decoder also gets its caches, and the axes for those.
absl::StatusOr<SizedModel> OptimizeModel(const SizedModel& imported, DType activations);

// Whether its attention reads keys or values that it has added to those of an input.
bool IsDecoder(const Graph& imported);

namespace passes {

// Lets a decoder's presents lie in the buffers of its pasts. It comes before all others.
absl::StatusOr<SizedModel> GrowCachesInPlace(const SizedModel& imported);

// Moves into a branch the nodes that only it needs, as what a merged decoder does for its first step.
Graph SinkIntoBranches(Graph graph);
// Moves transposes towards the outputs, so that those around neighbouring NCHW operators meet and cancel.
absl::StatusOr<Graph> PropagateLayout(const Graph& graph);
// Folds a constant that is added to, or multiplies, each channel of a convolution into its bias and weights.
absl::StatusOr<Graph> FoldChannelConstants(const Graph& graph);
// Moves each Quantize up to the node that computes its values, taking in the clamps on the way.
absl::StatusOr<Graph> HoistQuantize(const Graph& graph);
// Shifts inner activations and their zero points by 128 where their type is not `activations`.
absl::StatusOr<Graph> ChooseSignedness(const Graph& graph, DType activations);
// Replaces Dequantize, operator, Quantize with the integer operator.
absl::StatusOr<Graph> FuseQuantized(const Graph& graph);
// Sets the reasons in Origin for nodes that still pass float32 values to each other, and for products that are no task.
void MarkSlowNodes(Graph& graph);

// Folds pads, transposes at the edges, float clamps and residual adds into convolutions.
absl::StatusOr<Graph> FoldIntoConvs(const Graph& graph);
// Writes all elementwise nodes as formulas, and joins chains of them.
absl::StatusOr<Graph> JoinElementwise(const Graph& graph);
// Moves a formula of one input before the moves and resizes that keep it from the node which computes that input.
absl::StatusOr<Graph> HoistMaps(const Graph& graph);
// Turns a formula from one byte to another into a table.
absl::StatusOr<Graph> MakeTables(const Graph& graph);
// Folds a table into the convolution that makes its input.
absl::StatusOr<Graph> FoldTables(const Graph& graph);
// Folds a formula of a layer's results into the task.
absl::StatusOr<Graph> FoldTails(const Graph& graph);
// Joins formulas and reductions along the last axis, as in a softmax or a layer norm, into op::Rows.
absl::StatusOr<Graph> FuseRows(const Graph& graph);
// Makes op::Products of each MatMul that is large enough, and of two with op::Rows between them.
absl::StatusOr<Graph> FuseProducts(const Graph& graph);

}  // namespace passes
}  // namespace hone
