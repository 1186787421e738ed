// A unit is one list of cells, such as one head's keys. Only when the kernel runs is it known whether the result lies
// in the past's own buffer.
#include "src/kernels/codegen/copies.h"
#include "src/kernels/operators/op_kernels.h"
#include "src/runtime/report.h"

namespace hone {

KernelCode MakeOpKernel(const op::Append& append, const OpTypes& types) {
  const DType dtype = types.out[0].dtype;
  const SizeList& shape = types.result_shape();
  const Size cell = Product(shape, append.axis + 1);
  const Size new_cells = types.shape(1)[append.axis];
  const size_t result = types.in.size();
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Index cell_bytes = v.At(cell * SizeOf(dtype));
    const Condition is_in_place = Equal(arguments.operands[0], arguments.operands[result]);
    v.For(arguments.begin, arguments.end, [&](Index list) {
      const auto own = [&](size_t operand) {
        return arguments.operands[operand] + list * v.At(Product(types.shape(operand), append.axis) * SizeOf(dtype));
      };
      const auto append_at = [&](Index start) {
        v.If(Not(is_in_place), [&] { EmitCopy(v, own(0), dtype, start * v.At(cell), own(result), dtype); });
        EmitCopy(v, own(1), dtype, v.At(new_cells * cell), own(result) + start * cell_bytes, dtype);
      };
      if (types.in.size() == 2) return append_at(v.At(append.filled));

      const Index text = list / v.At(Product(shape, 1, append.axis));
      const Index start = v.LoadIndex(arguments.operands[2] + text * SizeOf(DType::kInt64), DType::kInt64);
      const auto fail = [&] {
        v.StoreIndex(arguments.operands[result + 1] + int64_t{offsetof(runtime::Report, result)}, DType::kInt64,
                     int64_t{runtime::kBadIndex});
      };
      v.If(Either(Less(start, v.At(append.least_start)), Less(v.At(append.most_start(new_cells)), start)), fail, [&] {
        append_at(start);
        const Index first_zero = Max(start + v.At(new_cells), Select(is_in_place, v.At(append.filled), 0));
        v.ForTiles(Max(v.At(append.end) - first_zero, 0) * v.At(cell), v.lanes(), [&](Index i, int64_t lanes) {
          v.Store(own(result) + (first_zero * cell_bytes + i * SizeOf(dtype)), v.Splat(dtype, 0, lanes));
        });
      });
    });
  };
  return {.units = Product(shape, 0, append.axis), .emit = emit};
}

}  // namespace hone
