// The input is seen as [outer, count, inner], and a unit is one index of `outer`.
#include "src/base/arithmetic.h"
#include "src/codegen/builder/loop_nest.h"
#include "src/codegen/builder/row_chain.h"
#include "src/codegen/operators/op_kernels.h"

namespace hone {
namespace {

constexpr int64_t kLanes = op::Reduce::kSumLanes;

int64_t InnerTile(const VectorBuilder& v, int64_t inner, DType dtype) {
  return std::min(PowerOfTwoUpTo(inner), 4 * v.vector_bytes() / SizeOf(dtype));
}

// Combines `count` values into one lane. `load` gives `lanes` of them from `start` on.
Vec FoldRun(VectorBuilder& v, Opcode op, Vec identity, int64_t count,
            const std::function<Vec(Index start, int64_t lanes)>& load) {
  Vec parts = v.ForCarrying(0, count / kLanes, {identity}, [&](Index i, Vecs total) {
    return Vecs{v.Apply(op, load(i * kLanes, kLanes), total[0])};
  })[0];
  if (const int64_t rest = count % kLanes; rest > 0) {
    Shape picks = Iota(kLanes);
    std::fill(picks.begin() + rest, picks.end(), kLanes);
    parts = v.Apply(op, v.Shuffle(v.Resize(load(count - rest, rest), kLanes), identity, picks), parts);
  }
  return v.Fold(op, parts);
}

// Small values leave room to carry their position in the low bits of an int32, and then one maximum finds both.
Vec ArgOfRun(VectorBuilder& v, const op::ArgExtreme& arg, Pointer input, DType dtype, int64_t count) {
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
  const TensorType& input = types.in[0];
  const DType dtype = types.out[0].dtype;
  const int64_t count = Product(input.shape, reduce.first_axis, reduce.end_axis);
  const int64_t inner = Product(input.shape, reduce.end_axis);
  const auto [op, identity] = Reduction::Of(reduce.kind);
  const auto emit = [=, op = op, identity = identity](VectorBuilder& v, const KernelArguments& arguments) {
    v.For(arguments.begin, arguments.end, [&](Index outer) {
      const auto load = [&](Index element, int64_t lanes) {
        return v.Convert(v.Load(arguments.operands[0] + (outer * (count * inner) + element) * SizeOf(input.dtype),
                                input.dtype, lanes),
                         dtype);
      };
      const auto store = [&](Index element, Vec total) {
        if (reduce.kind == op::Reduce::kMean)
          total = v.Apply(Opcode::kDiv, total, v.Splat(dtype, static_cast<double>(count), total.lanes));
        v.Store(arguments.operands[1] + (outer * inner + element) * SizeOf(dtype), total);
      };
      if (inner == 1) return store(0, FoldRun(v, op, v.Splat(dtype, identity, kLanes), count, load));
      v.ForOverlappingTiles(inner, InnerTile(v, inner, dtype), [&](Index start, int64_t lanes) {
        store(start, v.ForCarrying(0, count, {v.Splat(dtype, identity, lanes)}, [&](Index i, Vecs total) {
          return Vecs{v.Apply(op, load(i * inner + start, lanes), total[0])};
        })[0]);
      });
    });
  };
  return {.units = Product(input.shape, 0, reduce.first_axis), .emit = emit};
}

// A unit is a few rows. After the last row, that one is done again.
KernelCode MakeOpKernel(const op::Rows& rows, const OpTypes& types) {
  const Shape shape = std::ranges::max(TypesOfValues(rows, types.in).value(), {}, [](const TensorType& type) {
                        return std::pair(type.elements(), type.rank());
                      }).shape;
  const int64_t count = Product(shape) / shape.back();
  std::vector<TensorType> operands = types.in;
  operands.insert(operands.end(), types.out.begin(), types.out.end());
  std::vector<Shape> strides;
  for (const TensorType& type : operands) strides.push_back(BroadcastStrides(type.shape, shape.size()));
  const LoopNest nest({shape.begin(), shape.end() - 1}, strides);
  const RowChain chain(rows, types.in, shape.back());
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const int64_t together = std::min(v.isa().rows_side_by_side(), PowerOfTwoUpTo(count));
    const int64_t turns_in_unit = RowChain::kMostRows / together;
    const Index end = Min(arguments.end * turns_in_unit, CeilDiv(count, together));
    v.For(arguments.begin * turns_in_unit, end, [&](Index turn) {
      std::vector<std::vector<Index>> offsets;
      for (int64_t row = 0; row < together; ++row)
        offsets.push_back(
            nest.OffsetsAt(count % together == 0 ? turn * together + row : Min(turn * together + row, count - 1)));
      const auto at = [&](size_t operand, int64_t row, Index start) {
        return arguments.operands[operand] + (offsets[row][operand] + start) * SizeOf(operands[operand].dtype);
      };
      chain.Emit(v, arguments.scratch, together,
                 {.load = [&](int input, int64_t row, Index start,
                              int64_t lanes) { return v.Load(at(input, row, start), operands[input].dtype, lanes); },
                  .store = [&](int output, int64_t row, Index start,
                               Vec values) { v.Store(at(types.in.size() + output, row, start), values); }});
    });
  };
  return {.units = CeilDiv(count, RowChain::kMostRows), .scratch_bytes = chain.scratch_bytes(), .emit = emit};
}

KernelCode MakeOpKernel(const op::CumulativeSum& sum, const OpTypes& types) {
  const TensorType& input = types.in[0];
  const int64_t count = input.shape[sum.axis];
  const int64_t inner = Product(input.shape, sum.axis + 1);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    v.For(arguments.begin, arguments.end, [&](Index outer) {
      v.ForOverlappingTiles(inner, InnerTile(v, inner, input.dtype), [&](Index start, int64_t lanes) {
        v.ForCarrying(0, count, {v.Splat(input.dtype, 0, lanes)}, [&](Index i, Vecs total) {
          const Index offset = ((outer * count + i) * inner + start) * SizeOf(input.dtype);
          total[0] = v.Add(total[0], v.Load(arguments.operands[0] + offset, input.dtype, lanes));
          v.Store(arguments.operands[1] + offset, total[0]);
          return total;
        });
      });
    });
  };
  return {.units = Product(input.shape, 0, sum.axis), .emit = emit};
}

KernelCode MakeOpKernel(const op::ArgExtreme& arg, const OpTypes& types) {
  const TensorType& input = types.in[0];
  const int64_t count = input.shape[arg.axis];
  const int64_t inner = Product(input.shape, arg.axis + 1);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    v.For(arguments.begin, arguments.end, [&](Index outer) {
      const Pointer values = arguments.operands[0] + outer * (count * inner * SizeOf(input.dtype));
      const auto store = [&](Index element, Vec positions) {
        v.Store(arguments.operands[1] + (outer * inner + element) * 8, v.Convert(positions, DType::kInt64));
      };
      if (inner == 1 && IsByte(input.dtype) && count <= 1 << 23)
        return store(0, ArgOfRun(v, arg, values, input.dtype, count));
      v.ForOverlappingTiles(inner, InnerTile(v, inner, DType::kInt64), [&](Index start, int64_t lanes) {
        const auto candidate = [&](Index step) {
          const Index i = arg.last ? Index(count - 1) - step : step;
          return Vecs{v.Load(values + (i * inner + start) * SizeOf(input.dtype), input.dtype, lanes),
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
  return {.units = Product(input.shape, 0, arg.axis), .emit = emit};
}

}  // namespace hone
