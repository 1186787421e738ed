
#include "src/base/arithmetic.h"
#include "src/kernels/codegen/loop_nest.h"
#include "src/kernels/operators/op_kernels.h"

namespace hone {

KernelCode MakeOpKernel(const op::Map& map, const OpTypes& types) {
  const TensorType& result = types.out[0];
  std::vector<SizeList> strides;
  for (size_t i = 0; i < types.count(); ++i) strides.push_back(types.BroadcastStrides(i, result.rank()));
  LoopNest nest(types.result_shape(), strides);
  const LoopNest::Axis inner = nest.TakeRun();
  const std::optional<RoundedFormula> rounding = SplitRounding(map.formula);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    nest.Emit(v, arguments.begin, arguments.end, [&](const std::vector<Index>& offsets) {
      const auto address = [&](size_t i, DType dtype, Index element) {
        return arguments.operands[i] + (offsets[i] + element * v.At(inner.strides[i])) * SizeOf(dtype);
      };
      const auto load_all = [&](Index start, int64_t count) {
        const int64_t lanes = PowerOfTwoFrom(count);
        Vecs inputs;
        for (size_t i = 0; i < types.in.size(); ++i) {
          const DType dtype = types.in[i].dtype;
          inputs.push_back(inner.strides[i] == 0 ? v.LoadRepeated(address(i, dtype, start), dtype, 1, lanes)
                                                 : v.LoadFirst(address(i, dtype, start), dtype, count, lanes));
        }
        return inputs;
      };
      const int64_t together = v.VectorsTogether(map.formula, /*has_all_registers=*/true);
      v.ForTiles(v.At(inner.size), (rounding ? 4 : together) * v.lanes(), [&](Index start, int64_t count) {
        std::vector<Vecs> inputs;
        for (int64_t done = 0; done < count; done += v.lanes())
          inputs.push_back(load_all(start + done, std::min(count - done, v.lanes())));
        const auto store = [&](int64_t done, Vec values, int64_t lanes) {
          v.Store(address(types.in.size(), result.dtype, start + done), v.Resize(values, lanes));
        };
        if (rounding && inputs.back()[0].lanes == v.lanes())
          return store(0, v.EvaluateToBytes(*rounding, inputs, together), count);
        const Vecs results = v.EvaluateTogether(map.formula, inputs);
        for (int64_t done = 0; done < count; done += v.lanes())
          store(done, results[done / v.lanes()], std::min(count - done, v.lanes()));
      });
    });
  };
  return {.units = nest.units(), .emit = emit};
}

KernelCode MakeOpKernel(const op::Lookup& lookup, const OpTypes& types) {
  LoopNest nest(types.result_shape(), types.strides);
  const Size run = nest.TakeRun().size;
  const int64_t longest_run = std::min(run.most(), kMaxTensorBytes);
  // Short runs, as of a few channels, fill a vector together.
  const LoopNest::Axis pixels = longest_run < kAlignment ? nest.TakeInnermost() : LoopNest::Axis{1, {0, 0}};
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Pointer table = v.Data(lookup.table.bytes());
    nest.Emit(v, arguments.begin, arguments.end, [&](const std::vector<Index>& offsets) {
      const auto at = [&](int operand, Index pixel, Index i) {
        return arguments.operands[operand] + (offsets[operand] + pixel * v.At(pixels.strides[operand]) + i);
      };
      if (!v.LookUpBeatsScalarLoads()) {
        return v.For(v.At(pixels.size), [&](Index pixel) {
          v.For(v.At(run), [&](Index i) {
            v.Store(at(1, pixel, i), v.Load(table + v.LoadIndex(at(0, pixel, i), DType::kUInt8), DType::kUInt8, 1));
          });
        });
      }
      const int64_t share = std::clamp(PowerOfTwoFrom(longest_run), v.vector_bytes() / 4, v.vector_bytes());
      v.ForTiles(v.At(pixels.size), v.vector_bytes() / share, [&](Index first, int64_t together) {
        v.ForOverlappingTiles(v.At(run), share, [&](Index start, int64_t count) {
          Vecs parts;
          for (int64_t i = 0; i < together; ++i)
            parts.push_back(v.LoadFirst(at(0, first + i, start), DType::kUInt8, count, share));
          const Vec results = v.LookUp(table, v.Resize(v.Concat(parts), v.vector_bytes()));
          for (int64_t i = 0; i < together; ++i) v.Store(at(1, first + i, start), v.Slice(results, i * share, count));
        });
      });
    });
  };
  return {.units = nest.units(), .emit = emit};
}

}  // namespace hone
