#include "src/codegen/builder/copies.h"
#include "src/codegen/builder/loop_nest.h"
#include "src/codegen/operators/op_kernels.h"

namespace hone {
namespace {

// Where one side of a copy lies in its operand, in elements.
struct Placement {
  int operand;
  Shape strides;
  int64_t start = 0;
};

KernelCode MakeStridedCopy(const TensorType& type, const Placement& from, const Placement& to) {
  LoopNest nest(type.shape, {from.strides, to.strides});
  const LoopNest::Axis inner = nest.TakeInnermost();
  const bool is_run = inner.strides == Shape{1, 1};
  const std::optional<LoopNest::Axis> across =
      !is_run && inner.strides[1] == 1 ? nest.TakeContiguousIn(0) : std::nullopt;
  const DType dtype = type.dtype;
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    nest.Emit(v, arguments.begin, arguments.end, [&](const std::vector<Index>& offsets) {
      const Pointer source = arguments.operands[from.operand] + (offsets[0] + from.start) * SizeOf(dtype);
      const Pointer target = arguments.operands[to.operand] + (offsets[1] + to.start) * SizeOf(dtype);
      if (is_run) return EmitCopy(v, source, dtype, inner.size, target, dtype);
      if (across)
        return EmitTranspose(v, {source, dtype, inner.strides[0]}, inner.size, across->size,
                             {target, dtype, across->strides[1]});
      v.For(inner.size, [&](Index i) {
        EmitCopy(v, source + i * (inner.strides[0] * SizeOf(dtype)), dtype, 1,
                 target + i * (inner.strides[1] * SizeOf(dtype)), dtype);
      });
    });
  };
  return {.units = nest.units(), .emit = emit};
}

int64_t OffsetOf(const Shape& index, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

Index LoadSafeIndex(VectorBuilder& v, Pointer indices, DType dtype, Index position, int64_t size) {
  const Index index = v.LoadIndex(indices + position * SizeOf(dtype), dtype);
  const Index bounded = Min(Max(index, -size), size - 1);
  return Select(Less(bounded, 0), bounded + size, bounded);
}

// The run of the data (input 0) that one row of the indices (input 1) picks.
Index LoadAddressedRun(VectorBuilder& v, const OpTypes& types, int64_t batch_axes, Pointer table, Index row) {
  const Shape& data = types.in[0].shape;
  const TensorType& indices = types.in[1];
  const int64_t depth = indices.shape.back();
  Index position = row / (indices.elements() / depth / Product(data, 0, batch_axes));
  for (int64_t i = 0; i < depth; ++i) {
    const int64_t size = data[batch_axes + i];
    position = position * size + LoadSafeIndex(v, table, indices.dtype, row * depth + i, size);
  }
  return position;
}

// Unit i copies the run of the data that `source` gives for it to run i of the output.
KernelCode MakeRunGather(const OpTypes& types, int64_t run,
                         const std::function<Index(VectorBuilder&, Pointer indices, Index unit)>& source) {
  const DType dtype = types.out[0].dtype;
  const int64_t channels = types.out[0].rank() == 0 ? 1 : types.out[0].shape.back();
  // Gaps between the output's pixels cut a run into stretches.
  const bool has_gaps = types.PixelStride(2) != channels;
  const int64_t stretch = has_gaps ? channels : run;
  const int64_t stride = has_gaps ? types.PixelStride(2) : run;
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    v.For(arguments.begin, arguments.end, [&](Index unit) {
      const Pointer from = arguments.operands[0] + source(v, arguments.operands[1], unit) * (run * SizeOf(dtype));
      v.For(run / stretch, [&](Index i) {
        const Pointer to = arguments.operands[2] + (unit * (run / stretch) + i) * (stride * SizeOf(dtype));
        EmitCopy(v, from + i * (stretch * SizeOf(dtype)), dtype, stretch, to, dtype);
      });
    });
  };
  return {.units = types.out[0].elements() / run, .emit = emit};
}

}  // namespace

KernelCode MakeCopyKernel(const OpTypes& types) {
  return MakeStridedCopy(types.out[0], {0, types.strides[0]}, {1, types.strides[1]});
}

KernelCode MakeOpKernel(const op::Transpose& transpose, const OpTypes& types) {
  return MakeStridedCopy(types.out[0], {0, Permuted(types.strides[0], transpose.permutation)}, {1, types.strides[1]});
}

KernelCode MakeOpKernel(const op::Slice& slice, const OpTypes& types) {
  Placement from = {0, types.strides[0]};
  from.start = OffsetOf(slice.starts, from.strides);
  for (size_t axis = 0; axis < slice.steps.size(); ++axis) from.strides[axis] *= slice.steps[axis];
  return MakeStridedCopy(types.out[0], from, {1, types.strides[1]});
}

KernelCode MakeOpKernel(const op::Pad& pad, const OpTypes& types) {
  const Shape strides = Strides(types.out[0].shape);
  const KernelCode copy =
      MakeStridedCopy(types.in[0], {0, Strides(types.in[0].shape)}, {2, strides, OffsetOf(pad.before, strides)});
  return {.emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    EmitFill(v, arguments.operands[1], SizeOf(types.out[0].dtype), arguments.operands[2], types.out[0].bytes());
    if (types.in[0].elements() > 0) copy.emit(v, {arguments.operands, arguments.scratch, 0, copy.units});
  }};
}

KernelCode MakeOpKernel(const op::Gather& gather, const OpTypes& types) {
  const int64_t size = types.in[0].shape[gather.axis];
  const TensorType& indices = types.in[1];
  return MakeRunGather(types, Product(types.in[0].shape, gather.axis + 1),
                       [=](VectorBuilder& v, Pointer table, Index unit) {
                         return unit / indices.elements() * size +
                                LoadSafeIndex(v, table, indices.dtype, unit % indices.elements(), size);
                       });
}

KernelCode MakeOpKernel(const op::GatherNd& gather, const OpTypes& types) {
  const int64_t run = Product(types.in[0].shape, gather.batch_axes + types.in[1].shape.back());
  return MakeRunGather(types, run, [=](VectorBuilder& v, Pointer table, Index unit) {
    return LoadAddressedRun(v, types, gather.batch_axes, table, unit);
  });
}

// One unit, because two updates may meet in one place.
KernelCode MakeOpKernel(const op::ScatterNd& scatter, const OpTypes& types) {
  const DType dtype = types.out[0].dtype;
  const int64_t run = Product(types.in[0].shape, types.in[1].shape.back());
  return {.emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Pointer result = arguments.operands[3];
    EmitCopy(v, arguments.operands[0], dtype, types.out[0].elements(), result, dtype);
    v.For(types.in[2].elements() / run, [&](Index row) {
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
