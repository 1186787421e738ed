// The input is seen as [outer, count, inner], and a unit is one index of `outer`.
#include "src/base/arithmetic.h"
#include "src/kernels/codegen/loop_nest.h"
#include "src/kernels/codegen/reduction.h"
#include "src/kernels/codegen/row_chain.h"
#include "src/kernels/operators/op_kernels.h"

namespace hone {
namespace {

constexpr int64_t kLanes = op::Reduce::kSumLanes;

int64_t InnerTile(const VectorBuilder& v, Index inner, DType dtype) {
  const int64_t widest = 4 * v.vector_bytes() / SizeOf(dtype);
  return inner.known() ? std::min(PowerOfTwoUpTo(inner.constant), widest) : widest;
}

// Combines `count` values, which are at most `most`, into one lane. `load` gives `some` of them from `start` on, in
// kLanes lanes.
Vec FoldRow(VectorBuilder& v, const Total& of_lanes, Index count, int64_t most,
            const std::function<Vec(Index start, Index some)>& load) {
  const Reduction& reduction = of_lanes.reduction;
  Vecs parts = ForReducing(v, count / kLanes, most / kLanes, {of_lanes}, [&](Index i, Vecs total) {
    return Vecs{reduction.Combine(v, load(i * kLanes, kLanes), total[0])};
  });
  const Index rest = count % kLanes;
  parts = v.ForCarrying(0, Min(rest, 1), parts, [&](Index, Vecs total) {
    const Vec last = v.KeepFirst(load(count - rest, rest), rest, reduction.Identity(v, of_lanes.dtype, kLanes));
    return Vecs{reduction.Combine(v, v.Convert(last, total[0].dtype), total[0])};
  });
  return reduction.Fold(v, parts[0]);
}

// Small values leave room to carry their position in the low bits of an int32, and then one maximum finds both.
Vec ArgOfRow(VectorBuilder& v, const op::ArgExtreme& arg, Pointer input, DType dtype, int64_t count) {
  constexpr int kPositions = 1 << 23;
  constexpr DType kKey = DType::kInt32;
  const auto key = [&](Index start, int64_t lanes) {
    const Vec value = v.Mul(v.Convert(v.Load(input + start, dtype, lanes), kKey),
                            v.Splat(kKey, arg.minimum ? -kPositions : kPositions, lanes));
    const Vec position =
        v.Add(v.SplatIndex(start, kKey, lanes), v.Constant(Array::FromInts(kKey, {lanes}, Iota(lanes))));
    return v.Add(value, arg.last ? position : v.Sub(v.Splat(kKey, kPositions - 1, lanes), position));
  };
  // Values that are seen twice do no harm here, so the last vector overlaps the one before it.
  const int64_t lanes = std::min(PowerOfTwoUpTo(count), v.lanes());
  const Vec best = v.ForCarrying(0, (count - 1) / lanes, {key(count - lanes, lanes)}, [&](Index i, Vecs so_far) {
    return Vecs{v.Max(key(i * lanes, lanes), so_far[0])};
  })[0];
  const Vec low_bits = v.Apply(Opcode::kBitAnd, v.Fold(Opcode::kMax, best), v.Splat(kKey, kPositions - 1, 1));
  return arg.last ? low_bits : v.Sub(v.Splat(kKey, kPositions - 1, 1), low_bits);
}

}  // namespace

KernelCode MakeOpKernel(const op::Reduce& reduce, const OpTypes& types) {
  const DType stored = types.in[0].dtype;
  const DType dtype = reduce.is_wide ? DType::kInt32 : types.out[0].dtype;  // Of the terms.
  const SizeList& shape = types.shape(0);
  const Reduction reduction(reduce.kind);
  const int64_t most = Product(shape, reduce.first_axis, reduce.end_axis).most();
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Index count = v.At(Product(shape, reduce.first_axis, reduce.end_axis));
    const Index inner = v.At(Product(shape, reduce.end_axis));
    v.For(arguments.begin, arguments.end, [&](Index outer) {
      const auto load = [&](Index element, Index some, int64_t lanes) {
        const Pointer from = arguments.operands[0] + (outer * (count * inner) + element) * SizeOf(stored);
        return v.Convert(v.LoadSome(from, stored, some, lanes), dtype);
      };
      const auto store = [&](Index element, Vec total) {
        if (reduce.kind == op::Reduce::kMean)
          total = v.Apply(Opcode::kDiv, total, v.SplatCount(count, dtype, total.lanes));
        v.Store(arguments.operands[1] + (outer * inner + element) * SizeOf(total.dtype), total);
      };
      const auto along_a_row = [&] {
        store(0, FoldRow(v, {reduction, dtype, kLanes, reduce.is_wide}, count, most,
                         [&](Index start, Index some) { return load(start, some, kLanes); }));
      };
      const auto across_rows = [&] {
        v.ForOverlappingTiles(inner, InnerTile(v, inner, dtype), [&](Index start, int64_t lanes) {
          store(start,
                ForReducing(v, count, most, {{reduction, dtype, lanes, reduce.is_wide}}, [&](Index i, Vecs total) {
                  return Vecs{reduction.Combine(v, load(i * inner + start, lanes, lanes), total[0])};
                })[0]);
        });
      };
      v.If(Equal(inner, 1), along_a_row, across_rows);
    });
  };
  return {.units = {Product(shape, 0, reduce.first_axis)}, .emit = emit};
}

// A unit is a few rows. After the last row, that one is done again.
KernelCode MakeOpKernel(const op::Rows& rows, const OpTypes& types) {
  // Each value's shape is a broadcast of the inputs', or has one cell for each of its rows.
  SizeList shape;
  for (size_t operand = 0; operand < types.count(); ++operand) {
    const SizeList& own = types.shape(operand);
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    std::transform(own.rbegin(), own.rend(), shape.rbegin(), shape.rbegin(),
                   [](const Size& size, const Size& so_far) { return size == 1 ? so_far : size; });
  }
  const Size count = Product(shape, 0, std::ssize(shape) - 1);
  std::vector<TensorType> operands = types.in;
  operands.insert(operands.end(), types.out.begin(), types.out.end());
  std::vector<SizeList> strides;
  for (size_t i = 0; i < operands.size(); ++i) strides.push_back(types.BroadcastStrides(i, shape.size()));
  const LoopNest nest({shape.begin(), shape.end() - 1}, strides);
  const RowChain chain(rows, types.in, shape.back());
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const int64_t together = std::min(v.isa().rows_side_by_side(), PowerOfTwoUpTo(count.most()));
    const int64_t turns_in_unit = RowChain::kMostRows / together;
    const Index all_rows = v.At(count);
    const Index end = Min(arguments.end * turns_in_unit, CeilDiv(all_rows, together));
    v.For(arguments.begin * turns_in_unit, end, [&](Index turn) {
      std::vector<std::vector<Index>> offsets;
      for (int64_t row = 0; row < together; ++row) {
        const Index number = turn * together + row;
        offsets.push_back(nest.OffsetsAt(v, count.CommonFactor() % together == 0 ? number : Min(number, all_rows - 1)));
      }
      const auto at = [&](size_t operand, int64_t row, Index start) {
        return arguments.operands[operand] + (offsets[row][operand] + start) * SizeOf(operands[operand].dtype);
      };
      const auto load = [&](int input, int64_t row, Index start, Index some, int64_t lanes) {
        return v.LoadSome(at(input, row, start), operands[input].dtype, some, lanes);
      };
      const auto store = [&](int output, int64_t row, Index start, Index some, Vec values) {
        v.StoreSome(at(types.in.size() + output, row, start), values, some);
      };
      chain.Emit(v, arguments.scratch, together, {load, store});
    });
  };
  return {.units = CeilDivide(count, RowChain::kMostRows), .scratch_bytes = chain.scratch_bytes(), .emit = emit};
}

KernelCode MakeOpKernel(const op::CumulativeSum& sum, const OpTypes& types) {
  const DType dtype = types.in[0].dtype;
  const DType total_type = IsFloat(dtype) ? DType::kFloat64 : dtype;
  const SizeList& shape = types.shape(0);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Index count = v.At(shape[sum.axis]);
    const Index inner = v.At(Product(shape, sum.axis + 1));
    v.For(arguments.begin, arguments.end, [&](Index outer) {
      v.ForOverlappingTiles(inner, InnerTile(v, inner, dtype), [&](Index start, int64_t lanes) {
        v.ForCarrying(0, count, {v.Splat(total_type, 0, lanes)}, [&](Index i, Vecs total) {
          const Index offset = ((outer * count + i) * inner + start) * SizeOf(dtype);
          total[0] = v.Add(total[0], v.Convert(v.Load(arguments.operands[0] + offset, dtype, lanes), total_type));
          v.Store(arguments.operands[1] + offset, v.Convert(total[0], dtype));
          return total;
        });
      });
    });
  };
  return {.units = {Product(shape, 0, sum.axis)}, .emit = emit};
}

KernelCode MakeOpKernel(const op::ArgExtreme& arg, const OpTypes& types) {
  const DType dtype = types.in[0].dtype;
  const SizeList& shape = types.shape(0);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Index count = v.At(shape[arg.axis]);
    const Index inner = v.At(Product(shape, arg.axis + 1));
    v.For(arguments.begin, arguments.end, [&](Index outer) {
      const Pointer values = arguments.operands[0] + outer * (count * inner * SizeOf(dtype));
      const auto store = [&](Index element, Vec positions) {
        v.Store(arguments.operands[1] + (outer * inner + element) * 8, v.Convert(positions, DType::kInt64));
      };
      if (Product(shape, arg.axis + 1) == 1 && IsByte(dtype) && count.known() && count.constant <= 1 << 23)
        return store(0, ArgOfRow(v, arg, values, dtype, count.constant));
      v.ForOverlappingTiles(inner, InnerTile(v, inner, DType::kInt64), [&](Index start, int64_t lanes) {
        const auto candidate = [&](Index step) {
          const Index i = arg.last ? count - 1 - step : step;
          return Vecs{v.Load(values + (i * inner + start) * SizeOf(dtype), dtype, lanes),
                      v.SplatIndex(i, DType::kInt32, lanes)};
        };
        store(start, v.ForCarrying(1, count, candidate(0), [&](Index step, Vecs best) {
          const Vecs next = candidate(step);
          const Vec beats =
              arg.minimum ? v.Apply(Opcode::kLess, next[0], best[0]) : v.Apply(Opcode::kLess, best[0], next[0]);
          return Vecs{v.Select(beats, next[0], best[0]), v.Select(beats, next[1], best[1])};
        })[1]);
      });
    });
  };
  return {.units = {Product(shape, 0, arg.axis)}, .emit = emit};
}

}  // namespace hone
