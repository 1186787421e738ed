// Sums go in the reference's order and without fused multiply-adds, so that float results are the same everywhere.
#include "src/kernels/codegen/loop_nest.h"
#include "src/kernels/codegen/reduction.h"
#include "src/kernels/operators/op_kernels.h"

namespace hone {

KernelCode MakeOpKernel(const op::Conv& conv, const OpTypes& types) {
  const DType dtype = types.in[0].dtype;
  const DType sum_type = IsFloat(dtype) ? DType::kFloat64 : dtype;
  const SizeList shape = ImageShape(conv, types.in[0].shape);
  const Shape filter = types.in[1].shape.known_values();
  const SizedWindowAxis rows = conv.window[0];
  const SizedWindowAxis columns = conv.window[1];
  const int64_t per_group = filter[0] / conv.groups;
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const std::array image = {v.At(shape[0]), v.At(shape[1]), v.At(shape[2]), v.At(shape[3])};
    const Index height = v.At(rows.Outputs(shape[1]));
    const Index width = v.At(columns.Outputs(shape[2]));
    const auto load = [&](int operand, Index element) {
      return v.Load(arguments.operands[operand] + element * 4, dtype, 1);
    };
    // Several filters at once, so that their additions overlap.
    const auto emit_filters = [&](Index pixel, Index group, Index first, int64_t count) {
      Vecs sums;
      for (int64_t o = 0; o < count; ++o) sums.push_back(v.Convert(load(2, first + o), sum_type));
      sums = v.ForCarrying(0, rows.kernel * columns.kernel, sums, [&](Index tap, const Vecs& outer) {
        const Index row =
            pixel / width % height * rows.stride + tap / columns.kernel * rows.dilation - v.At(rows.pad_before);
        const Index column =
            pixel % width * columns.stride + tap % columns.kernel * columns.dilation - v.At(columns.pad_before);
        const Index input =
            ((pixel / (height * width) * image[1] + row) * image[2] + column) * image[3] + group * filter[3];
        const Index depth = Select(Both(Inside(row, image[1]), Inside(column, image[2])), filter[3], 0);
        return v.ForCarrying(0, depth, outer, [&](Index c, Vecs inner) {
          const Vec x = load(0, input + c);
          for (int64_t o = 0; o < count; ++o) {
            const Vec weight = load(1, (first + o) * Product(filter, 1) + tap * filter[3] + c);
            inner[o] = v.Add(inner[o], v.Convert(v.Mul(x, weight), sum_type));
          }
          return inner;
        });
      });
      for (int64_t o = 0; o < count; ++o)
        v.Store(arguments.operands[3] + (pixel * filter[0] + first + o) * 4, v.Convert(sums[o], dtype));
    };
    v.For(arguments.begin, arguments.end, [&](Index pixel) {
      v.For(conv.groups, [&](Index group) {
        v.ForTiles(per_group, 6,
                   [&](Index first, int64_t count) { emit_filters(pixel, group, group * per_group + first, count); });
      });
    });
  };
  return {.units = shape[0] * rows.Outputs(shape[1]) * columns.Outputs(shape[2]), .emit = emit};
}

KernelCode MakeOpKernel(const op::MatMul& matmul, const OpTypes& types) {
  const TensorType& result = types.out[0];
  const SizeList& shape = types.result_shape();
  const LoopNest batches({shape.begin(), shape.end() - 2}, {types.BroadcastStrides(0, shape.size()),
                                                            types.BroadcastStrides(1, shape.size()), types.strides[2]});
  const int64_t deepest = types.shape(0).back().most();
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Index m = v.At(shape[shape.size() - 2]);
    const Index n = v.At(shape.back());
    const Index depth = v.At(types.shape(0).back());
    batches.Emit(v, arguments.begin, arguments.end, [&](const std::vector<Index>& offsets) {
      const auto at = [&](int operand, Index element) {
        const DType dtype = operand < 2 ? types.in[operand].dtype : result.dtype;
        return arguments.operands[operand] + (offsets[operand] + element) * SizeOf(dtype);
      };
      const auto centered = [&](int side, Vec values) {
        if (!matmul.zero_points) return values;
        const auto zero_point = static_cast<double>((*matmul.zero_points)[side]);
        return v.Sub(v.Convert(values, result.dtype), v.Splat(result.dtype, zero_point, values.lanes));
      };
      // One row leaves registers for a longer stretch of each row on the right, which the cache fetches faster.
      const int64_t vectors = m.known() && m.constant == 1 ? 8 : 2;
      v.ForOverlappingTiles(n, vectors * v.lanes(), [&](Index column, int64_t lanes) {
        v.ForTiles(m, 4, [&](Index row, int64_t rows) {
          const std::vector<Total> totals(rows, {Reduction(op::Reduce::kSum), result.dtype, lanes});
          const Vecs sums = ForReducing(
              v, depth, deepest, totals,
              [&](Index k, Vecs partial) {
                const Vec right = centered(1, v.Load(at(1, k * n + column), types.in[1].dtype, lanes));
                for (int64_t i = 0; i < rows; ++i) {
                  const Vec left =
                      centered(0, v.LoadRepeated(at(0, (row + i) * depth + k), types.in[0].dtype, 1, lanes));
                  partial[i] = v.Add(partial[i], v.Mul(left, right));
                }
                return partial;
              },
              op::MatMul::kTermsInARun);
          for (int64_t i = 0; i < rows; ++i) v.Store(at(2, (row + i) * n + column), sums[i]);
        });
      });
    });
  };
  return {.units = batches.units(), .emit = emit};
}

}  // namespace hone
