#include "src/base/arithmetic.h"
#include "src/kernels/codegen/copies.h"
#include "src/kernels/operators/op_kernels.h"
#include "src/model/graph/functions.h"
#include "src/runtime/selection.h"

namespace hone {
namespace {

runtime::DetectionSettings MakeDetectionSettings(const op::SelectDetections& select, const Shape& scores) {
  return {.boxes = static_cast<int32_t>(scores[1]),
          .classes = static_cast<int32_t>(scores[2]),
          .max_detections = static_cast<int32_t>(select.max_detections),
          .classes_per_detection = static_cast<int32_t>(select.classes_per_detection),
          .detections_per_class = static_cast<int32_t>(select.detections_per_class),
          .per_class = select.per_class,
          .score_threshold = select.score_threshold,
          .iou_threshold = select.iou_threshold};
}

// An int64 that is larger for a value that comes earlier.
Formula SortKey(DType dtype, bool largest) {
  return UnaryFormula(dtype, [&](Expr x) {
    if (IsFloat(dtype)) {
      const Expr bits = x.Then(Opcode::kBitcast, DType::kInt32);
      x = Select(bits < 0, 0 - (bits & INT32_MAX), bits);
    }
    return largest ? Cast(x, DType::kInt64) : -1 - Cast(x, DType::kInt64);
  });
}

}  // namespace

KernelCode MakeOpKernel(const op::TopK& top, const OpTypes& types) {
  const DType dtype = types.in[0].dtype;
  const int64_t count = types.in[0].shape.back();
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    v.For(arguments.begin, arguments.end, [&](Index row) {
      const Pointer values = arguments.operands[0] + row * (count * SizeOf(dtype));
      const Pointer positions = arguments.operands[2] + row * (top.k * 8);
      v.ForTiles(count, v.lanes(), [&](Index start, int64_t lanes) {
        v.Store(arguments.scratch + start * 8,
                v.Evaluate(SortKey(dtype, top.largest), {v.Load(values + start * SizeOf(dtype), dtype, lanes)}));
      });
      v.CallRuntime("hone_top_k", {arguments.scratch, count, top.k, positions});
      v.For(top.k, [&](Index i) {
        EmitCopy(v, values + v.LoadIndex(positions + i * 8, DType::kInt64) * SizeOf(dtype), dtype, 1,
                 arguments.operands[1] + (row * top.k + i) * SizeOf(dtype), dtype);
      });
    });
  };
  return {.units = {types.in[0].elements() / count}, .scratch_bytes = RoundUp(8 * count, kAlignment), .emit = emit};
}

KernelCode MakeOpKernel(const op::NonMaxSuppression& nms, const OpTypes& types) {
  const Shape scores = types.in[1].shape;
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const std::vector<Pointer>& p = arguments.operands;
    v.CallRuntime("hone_non_max_suppression",
                  {p[0], p[1], p[2], p[3], scores[0], scores[1], scores[2], nms.max_per_class,
                   int64_t{nms.centered_boxes}, p[4], arguments.scratch});
  };
  return {.scratch_bytes = RoundUp(scores[2] * 2 * 4, kAlignment), .emit = emit};
}

KernelCode MakeOpKernel(const op::SelectDetections& select, const OpTypes& types) {
  const runtime::DetectionSettings settings = MakeDetectionSettings(select, types.in[1].shape);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Pointer data = v.Data({reinterpret_cast<const char*>(&settings), sizeof settings});
    v.For(arguments.begin, arguments.end, [&](Index image) {
      const auto of_image = [&](size_t i) {
        return arguments.operands[i] + image * (4 * Product((i < 2 ? types.in[i] : types.out[i - 2]).shape, 1));
      };
      v.CallRuntime("hone_select_detections", {data, of_image(0), of_image(1), of_image(2), of_image(3), of_image(4),
                                               of_image(5), arguments.scratch});
    });
  };
  return {.units = {types.in[0].shape[0]},
          .scratch_bytes = RoundUp(4 * settings.ScratchIntegers(), kAlignment),
          .emit = emit};
}

}  // namespace hone
