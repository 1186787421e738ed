#include "src/base/arithmetic.h"
#include "src/kernels/codegen/copies.h"
#include "src/kernels/operators/op_kernels.h"
#include "src/model/graph/functions.h"
#include "src/runtime/selection.h"

namespace hone {
namespace {

runtime::DetectionSettings MakeDetectionSettings(const op::SelectDetections& select) {
  return {.max_detections = static_cast<int32_t>(select.max_detections),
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

KernelCode MakeIndexCheck(const TensorType& indices, const SizeList& axes) {
  const auto find_first_bad = [=](VectorBuilder& v, const KernelArguments& arguments) {
    for (int64_t i = 0; i < std::ssize(axes); ++i)
      v.Store(arguments.scratch + i * 8, v.SplatIndex(v.At(axes[i]), DType::kInt64, 1));
    v.CallRuntime("hone_check_indices", {arguments.operands[0], SizeOf(indices.dtype), v.At(indices.elements()),
                                         arguments.scratch, std::ssize(axes), arguments.operands[1]});
  };
  // Along one axis, vectors can tell that all is well, which it nearly always is.
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    if (axes.size() != 1) return find_first_bad(v, arguments);
    const Index count = v.At(indices.elements());
    const int64_t lanes = v.lanes();
    const auto number = [&](Index value) { return v.SplatIndex(value, DType::kInt64, lanes); };
    const Vecs all_bad =
        v.ForCarrying(0, CeilDiv(count, lanes) * Min(count / lanes, 1), {number(0)}, [&](Index i, Vecs bad) {
          const Pointer from = arguments.operands[0] + Min(i * lanes, count - lanes) * SizeOf(indices.dtype);
          const Vec index = v.Convert(v.Load(from, indices.dtype, lanes), DType::kInt64);
          const Vec is_outside = v.Max(v.Apply(Opcode::kLess, index, number(0 - v.At(axes[0]))),
                                       v.Apply(Opcode::kLess, number(v.At(axes[0]) - 1), index));
          return Vecs{v.Add(bad[0], v.Convert(is_outside, DType::kInt64))};
        });
    v.If(Either(Less(count, lanes), Less(0, v.FirstLane(v.Fold(Opcode::kAdd, all_bad[0])))),
         [&] { find_first_bad(v, arguments); });
  };
  return {.scratch_bytes = RoundUp(8 * std::ssize(axes), kAlignment), .emit = emit};
}

KernelCode MakeOpKernel(const op::Noise& noise, const OpTypes&) {
  return {.emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    v.CallRuntime("hone_draw_noise", {arguments.operands[0], v.At(Product(noise.shape)), noise.stream,
                                      int64_t{noise.is_seeded ? 1 : 0}, arguments.operands[1]});
  }};
}

KernelCode MakeOpKernel(const op::TopK& top, const OpTypes& types) {
  const DType dtype = types.in[0].dtype;
  const SizeList& shape = types.shape(0);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Index count = v.At(shape.back());
    const Index k = v.At(top.k);
    v.For(arguments.begin, arguments.end, [&](Index row) {
      const Pointer values = arguments.operands[0] + row * (count * SizeOf(dtype));
      const Pointer positions = arguments.operands[2] + row * (k * 8);
      v.ForTiles(count, v.lanes(), [&](Index start, int64_t lanes) {
        v.Store(arguments.scratch + start * 8,
                v.Evaluate(SortKey(dtype, top.largest), {v.Load(values + start * SizeOf(dtype), dtype, lanes)}));
      });
      v.CallRuntime("hone_top_k", {arguments.scratch, count, k, positions});
      v.For(k, [&](Index i) {
        EmitCopy(v, values + v.LoadIndex(positions + i * 8, DType::kInt64) * SizeOf(dtype), dtype, 1,
                 arguments.operands[1] + (row * k + i) * SizeOf(dtype), dtype);
      });
    });
  };
  return {.units = Product(shape, 0, std::ssize(shape) - 1),
          .scratch_bytes = RoundedUp(8 * shape.back(), kAlignment),
          .emit = emit};
}

KernelCode MakeOpKernel(const op::NonMaxSuppression& nms, const OpTypes& types) {
  const SizeList& scores = types.shape(1);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const std::vector<Pointer>& p = arguments.operands;
    const Index most = v.At(nms.most_per_class);
    v.CallRuntime("hone_non_max_suppression", {p[0], p[1], p[2], p[3], v.At(scores[0]), v.At(scores[1]),
                                               v.At(scores[2]), most, Min(v.LoadIndex(p[4], DType::kInt64), most),
                                               int64_t{nms.centered_boxes}, p[5], p[6], arguments.scratch});
  };
  return {.scratch_bytes = RoundedUp(scores[2] * 2 * 4, kAlignment), .emit = emit};
}

KernelCode MakeOpKernel(const op::SelectDetections& select, const OpTypes& types) {
  const runtime::DetectionSettings settings = MakeDetectionSettings(select);
  const SizeList& scores = types.shape(1);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Pointer data = v.Data({reinterpret_cast<const char*>(&settings), sizeof settings});
    v.For(arguments.begin, arguments.end, [&](Index image) {
      const auto of_image = [&](size_t i) {
        return arguments.operands[i] + image * v.At(4 * Product(types.shape(i), 1));
      };
      v.CallRuntime("hone_select_detections", {data, v.At(scores[1]), v.At(scores[2]), of_image(0), of_image(1),
                                               of_image(2), of_image(3), of_image(4), of_image(5), arguments.scratch});
    });
  };
  return {.units = scores[0],
          .scratch_bytes = RoundedUp(4 * (3 * scores[1] + 2 * select.max_detections), kAlignment),
          .emit = emit};
}

}  // namespace hone
