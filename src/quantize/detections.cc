#include "src/quantize/detections.h"

#include <cfloat>
#include <cmath>

#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/passes/rewriter.h"

namespace hone::quantize {
namespace {

TensorIds Expand(GraphBuilder& b, const op::SelectDetections& select, TensorId boxes, TensorId all_scores) {
  const char* limits = "it can be written as ONNX only for a batch of 1, and one class for each detection";
  if (!b.shape(boxes)[0].known()) return TensorIds(4, b.Fail(SizesError(limits)));
  if (b.shape(boxes)[0] != 1 || select.classes_per_detection != 1) return TensorIds(4, b.Fail(Unsupported(limits)));
  const int64_t wanted = select.max_detections;
  const TensorId scores = SwapLastAxes(b, select.per_class ? all_scores : Reduce(b, op::Reduce::kMax, all_scores, {2}));
  // TFLite keeps a score that equals the threshold, and ONNX does not.
  const int64_t limit = select.per_class ? select.detections_per_class : wanted;
  const TensorIds selected = b.AddWithOutputs(
      op::NonMaxSuppression{Lesser(limit, b.shape(boxes)[1])},
      {boxes, scores, b.Scalar(DType::kFloat32, select.iou_threshold),
       b.Scalar(DType::kFloat32, std::nextafter(select.score_threshold, -FLT_MAX)), b.SizeAs(DType::kInt64, limit)},
      2);
  if (!b.ok()) return TensorIds(4, kNoTensor);
  // A row that is not used holds -1.
  const TensorId rows =
      b.MapAll({selected[0], Positions(b, b.shape(selected[0])[0], 1), selected[1]},
               [](const std::vector<Expr>& in) { return Select(in[1] < in[2], in[0], in[0].Constant(-1)); });
  const TensorId padded = Pad(b, rows, {0, 0}, {wanted, 0}, Border::kConstant, b.Scalar(DType::kInt64, -1));
  const auto column = [&](TensorId of, int64_t index) {
    return b.Reshape(SliceAxis(b, of, 1, index, index + 1), {b.shape(of)[0]});
  };
  const auto or_else = [&](TensorId box, TensorId value, double absent) {
    return b.Map(box, value, [&](Expr index, Expr x) { return Select(index < 0, x.Constant(absent), x); });
  };

  const TensorId ranked = or_else(column(padded, 2), b.Add(op::GatherNd{}, {scores, padded}), -FLT_MAX);
  const TensorIds top = b.AddWithOutputs(op::TopK{wanted}, {ranked}, 2);
  const TensorId chosen = Gather(b, padded, top[1], 0);
  const TensorId box = column(chosen, 2);
  const TensorId classes =
      select.per_class
          ? column(chosen, 1)
          : Gather(b, b.Reshape(ArgExtreme(b, {.axis = 2}, all_scores, false), {b.shape(boxes)[1]}), box, 0);
  const TensorId found = or_else(box, b.Scalar(DType::kFloat32, 1), 0);
  return {or_else(Unsqueeze(b, box, {1}), Gather(b, boxes, box, 1), 0),
          Unsqueeze(b, or_else(box, b.Convert(classes, DType::kFloat32), 0), {0}),
          Unsqueeze(b, or_else(box, top[0], 0), {0}), Reduce(b, op::Reduce::kSum, found, {0})};
}

}  // namespace

absl::StatusOr<Graph> ExpandDetections(const Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.RunForAllOutputs([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorIds> {
    const auto* select = node.As<op::SelectDetections>();
    return select == nullptr ? std::nullopt : std::optional(Expand(rewriter.builder(), *select, inputs[0], inputs[1]));
  });
}

}  // namespace hone::quantize
