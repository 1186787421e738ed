#include "src/kernels/codegen/copies.h"
#include "src/kernels/codegen/loop_nest.h"
#include "src/kernels/operators/op_kernels.h"

namespace hone {
namespace {

// Where one side of a copy lies in its operand, in elements.
struct Placement {
  int operand;
  SizeList strides;
  Size start = 0;
};

KernelCode MakeStridedCopy(DType dtype, const SizeList& shape, const Placement& from, const Placement& to) {
  LoopNest nest(shape, {from.strides, to.strides});
  const LoopNest::Axis inner = nest.TakeInnermost();
  const bool is_run = inner.strides == SizeList{1, 1};
  const std::optional<LoopNest::Axis> across =
      !is_run && inner.strides[1] == 1 ? nest.TakeContiguousIn(0) : std::nullopt;
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    nest.Emit(v, arguments.begin, arguments.end, [&](const std::vector<Index>& offsets) {
      const Pointer source = arguments.operands[from.operand] + (offsets[0] + v.At(from.start)) * SizeOf(dtype);
      const Pointer target = arguments.operands[to.operand] + (offsets[1] + v.At(to.start)) * SizeOf(dtype);
      const Index length = v.At(inner.size);
      if (is_run) return EmitCopy(v, source, dtype, length, target, dtype);
      if (across)
        return EmitTranspose(v, {source, dtype, v.At(inner.strides[0])}, length, v.At(across->size),
                             {target, dtype, v.At(across->strides[1])});
      v.For(length, [&](Index i) {
        EmitCopy(v, source + i * v.At(inner.strides[0] * SizeOf(dtype)), dtype, 1,
                 target + i * v.At(inner.strides[1] * SizeOf(dtype)), dtype);
      });
    });
  };
  return {.units = nest.units(), .emit = emit};
}

Size OffsetOf(const SizeList& index, const SizeList& strides) {
  Size offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) offset = offset + index[axis] * strides[axis];
  return offset;
}

// A run has checked its indices by now. One that is only being timed goes on with bad ones, and so they are clamped.
Index LoadSafeIndex(VectorBuilder& v, Pointer indices, DType dtype, Index position, Index size) {
  const Index index = v.LoadIndex(indices + position * SizeOf(dtype), dtype);
  const Index bounded = Min(Max(index, size * -1), size - 1);
  return Select(Less(bounded, 0), bounded + size, bounded);
}

// The rows of the indices (input 1), each of which addresses a run of the data (input 0).
Size IndexRows(const OpTypes& types, int64_t first_axis = 0) {
  return Product(types.shape(1), first_axis, types.in[1].rank() - 1);
}

// The run that one of them picks.
Index LoadAddressedRun(VectorBuilder& v, const OpTypes& types, int64_t batch_axes, Pointer table, Index row) {
  const int64_t depth = types.shape(1).back().known_value();
  Index position = batch_axes == 0 ? 0 : row / v.At(IndexRows(types, batch_axes));
  for (int64_t i = 0; i < depth; ++i) {
    const Index size = v.At(types.shape(0)[batch_axes + i]);
    position = position * size + LoadSafeIndex(v, table, types.in[1].dtype, row * depth + i, size);
  }
  return position;
}

// Unit i copies the run of the data that `source` gives for it to run i of the output. A run is the data's axes from
// `first_axis` on.
KernelCode MakeRunGather(const OpTypes& types, const Size& runs, int64_t first_axis,
                         const std::function<Index(VectorBuilder&, Pointer indices, Index unit)>& source) {
  const DType dtype = types.out[0].dtype;
  const SizeList& data = types.shape(0);
  const Size run = Product(data, first_axis);
  const Size channels = types.out[0].rank() == 0 ? 1 : types.result_shape().back();
  // Gaps between the output's pixels cut a run into stretches.
  const bool has_gaps = types.PixelStride(2) != channels;
  const Size stretches = has_gaps ? Product(data, first_axis, std::ssize(data) - 1) : 1;
  const Size stretch = has_gaps ? channels : run;
  const Size stride = has_gaps ? types.PixelStride(2) : run;
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    v.For(arguments.begin, arguments.end, [&](Index unit) {
      const Pointer from = arguments.operands[0] + source(v, arguments.operands[1], unit) * v.At(run * SizeOf(dtype));
      v.For(v.At(stretches), [&](Index i) {
        const Pointer to = arguments.operands[2] + (unit * v.At(stretches) + i) * v.At(stride * SizeOf(dtype));
        EmitCopy(v, from + i * v.At(stretch * SizeOf(dtype)), dtype, v.At(stretch), to, dtype);
      });
    });
  };
  return {.units = {runs}, .emit = emit};
}

// For runs of one element. The data are `lists` of `size`, and so many are picked from each. A unit is some of one
// list's picks.
KernelCode MakeElementGather(const OpTypes& types, const Size& lists, const Size& size, const Size& picks,
                             bool lists_share_indices) {
  constexpr int64_t kPicksInUnit = 1024;
  const DType dtype = types.out[0].dtype;
  const DType index_type = types.in[1].dtype;
  const Size units_in_list = CeilDivide(picks, kPicksInUnit);
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    v.For(arguments.begin, arguments.end, [&](Index unit) {
      const Index list = unit / v.At(units_in_list);
      const Index first = unit % v.At(units_in_list) * kPicksInUnit;
      const Index first_output = list * v.At(picks) + first;
      const Pointer data = arguments.operands[0] + list * v.At(size * SizeOf(dtype));
      const Pointer indices = arguments.operands[1] + (lists_share_indices ? first : first_output) * SizeOf(index_type);
      const Index count = units_in_list == 1 ? v.At(picks) : Min(v.At(picks) - first, kPicksInUnit);
      v.ForOverlappingTiles(count, v.lanes(), [&](Index start, int64_t lanes) {
        const auto number = [&](Index value) { return v.SplatIndex(value, DType::kInt32, lanes); };
        Vec index = v.Convert(v.Load(indices + start * SizeOf(index_type), index_type, lanes), DType::kInt32);
        index =
            v.Add(index, v.Apply(Opcode::kBitAnd, v.Apply(Opcode::kShiftRight, index, number(31)), number(v.At(size))));
        index = v.Max(v.Min(index, number(v.At(size) - 1)), number(0));  // As in LoadSafeIndex.
        v.Store(arguments.scratch + start * 4, index);
      });
      EmitGather(v, data, dtype, arguments.scratch, count, arguments.operands[2] + first_output * SizeOf(dtype));
    });
  };
  return {.units = lists * units_in_list, .scratch_bytes = 4 * kPicksInUnit, .emit = emit};
}

}  // namespace

KernelCode MakeCopyKernel(const OpTypes& types) {
  return MakeStridedCopy(types.out[0].dtype, types.result_shape(), {0, types.strides[0]}, {1, types.strides[1]});
}

KernelCode MakeOpKernel(const op::Sizes& sizes, const OpTypes& types) {
  const DType dtype = types.out[0].dtype;
  return {.emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    for (int64_t i = 0; i < std::ssize(sizes.values); ++i)
      v.Store(arguments.operands[0] + i * SizeOf(dtype), v.SplatIndex(v.At(sizes.values[i]), dtype, 1));
  }};
}

KernelCode MakeOpKernel(const op::Transpose& transpose, const OpTypes& types) {
  return MakeStridedCopy(types.out[0].dtype, types.result_shape(),
                         {0, Permuted(types.strides[0], transpose.permutation)}, {1, types.strides[1]});
}

KernelCode MakeOpKernel(const op::Slice& slice, const OpTypes& types) {
  Placement from = {0, types.strides[0], OffsetOf(slice.starts, types.strides[0])};
  for (size_t axis = 0; axis < slice.steps.size(); ++axis) from.strides[axis] = from.strides[axis] * slice.steps[axis];
  return MakeStridedCopy(types.out[0].dtype, types.result_shape(), from, {1, types.strides[1]});
}

KernelCode MakeOpKernel(const op::Pad& pad, const OpTypes& types) {
  const DType dtype = types.out[0].dtype;
  const KernelCode copy = MakeStridedCopy(dtype, types.shape(0), {0, types.strides[0]},
                                          {2, types.strides[2], OffsetOf(pad.before, types.strides[2])});
  return {.emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    EmitFill(v, arguments.operands[1], SizeOf(dtype), arguments.operands[2],
             v.At(Product(types.result_shape()) * SizeOf(dtype)));
    if (!types.in[0].is_empty()) copy.emit(v, {arguments.operands, arguments.scratch, 0, v.At(copy.units)});
  }};
}

KernelCode MakeOpKernel(const op::Gather& gather, const OpTypes& types) {
  const Size size = types.shape(0)[gather.axis];
  const Size picks = Product(types.shape(1));
  const Size lists = Product(types.shape(0), 0, gather.axis);
  if (gather.axis + 1 == types.in[0].rank())
    return MakeElementGather(types, lists, size, picks, /*lists_share_indices=*/true);
  return MakeRunGather(types, lists * picks, gather.axis + 1, [=](VectorBuilder& v, Pointer table, Index unit) {
    if (lists == 1) return LoadSafeIndex(v, table, types.in[1].dtype, unit, v.At(size));
    return unit / v.At(picks) * v.At(size) + LoadSafeIndex(v, table, types.in[1].dtype, unit % v.At(picks), v.At(size));
  });
}

KernelCode MakeOpKernel(const op::GatherNd& gather, const OpTypes& types) {
  if (gather.batch_axes + 1 == types.in[0].rank() && types.shape(1).back() == 1) {
    return MakeElementGather(types, Product(types.shape(0), 0, gather.batch_axes), types.shape(0).back(),
                             IndexRows(types, gather.batch_axes), /*lists_share_indices=*/false);
  }
  return MakeRunGather(types, IndexRows(types), gather.batch_axes + types.in[1].shape.back().known_value(),
                       [=](VectorBuilder& v, Pointer table, Index unit) {
                         return LoadAddressedRun(v, types, gather.batch_axes, table, unit);
                       });
}

// One unit, because two updates may meet in one place.
KernelCode MakeOpKernel(const op::ScatterNd& scatter, const OpTypes& types) {
  const DType dtype = types.out[0].dtype;
  return {.emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Index run = v.At(Product(types.shape(0), types.in[1].shape.back().known_value()));
    const Pointer result = arguments.operands[3];
    EmitCopy(v, arguments.operands[0], dtype, v.At(Product(types.shape(0))), result, dtype);
    v.For(v.At(IndexRows(types)), [&](Index row) {
      const Index first = LoadAddressedRun(v, types, /*batch_axes=*/0, arguments.operands[1], row) * run;
      v.ForTiles(run, v.lanes(), [&](Index start, int64_t lanes) {
        const Pointer place = result + (first + start) * SizeOf(dtype);
        const Vec update = v.Load(arguments.operands[2] + (row * run + start) * SizeOf(dtype), dtype, lanes);
        v.Store(place, v.Evaluate(scatter.combine, {v.Load(place, dtype, lanes), update}));
      });
    });
  }};
}

}  // namespace hone
