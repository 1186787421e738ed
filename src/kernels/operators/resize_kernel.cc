// Bilinear resizing, vectorized over channels. A unit is an output row.
#include "src/base/arithmetic.h"
#include "src/kernels/operators/images.h"
#include "src/kernels/operators/op_kernels.h"

namespace hone {
namespace {

// For each output cell of one axis: the two input cells that it lies between, as int32, and the weight of the second.
class ResizeTaps {
 public:
  static constexpr int64_t kBytes = 12;  // For each cell.

  // Works out those of `count` cells from `first` on, into `table`.
  ResizeTaps(VectorBuilder& v, const op::Resize& resize, int axis, const Size& inputs, Index first, Index count,
             Pointer table)
      : v_(v), lows_(table), highs_(table + count * 4), weights_(table + count * 8) {
    v.ForOverlappingTiles(count, v.lanes(), [&](Index start, int64_t lanes) {
      const Vec steps = v.Constant(Array::FromInts(DType::kInt32, {lanes}, Iota(lanes)));
      const Vec index = v.Convert(v.Add(v.SplatIndex(first + start, DType::kInt32, lanes), steps), DType::kFloat32);
      const auto number = [&](const Size& size) { return v.SplatCount(v.At(size), DType::kFloat32, lanes); };
      const Vec source = v.Evaluate(resize.SourceInside(axis), {index, number(inputs), number(resize.axes[axis].size)});
      const Vec low = v.Convert(source, DType::kInt32);
      const Vec weight = v.Sub(source, v.Convert(low, DType::kFloat32));
      const Vec is_between = v.Apply(Opcode::kLess, v.Splat(DType::kFloat32, 0, lanes), weight);
      v.Store(lows_ + start * 4, low);
      v.Store(highs_ + start * 4, v.Select(is_between, v.Add(low, v.Splat(DType::kInt32, 1, lanes)), low));
      v.Store(weights_ + start * 4, weight);
    });
  }

  std::array<Index, 2> EndsOf(Index cell) const {
    return {v_.LoadIndex(lows_ + cell * 4, DType::kInt32), v_.LoadIndex(highs_ + cell * 4, DType::kInt32)};
  }

  Vec Blend(Index cell, Vec low, Vec high) const {
    return v_.Add(low, v_.Mul(v_.Sub(high, low), v_.LoadRepeated(weights_ + cell * 4, DType::kFloat32, 1, low.lanes)));
  }

 private:
  VectorBuilder& v_;
  Pointer lows_;
  Pointer highs_;
  Pointer weights_;
};

}  // namespace

// The two input rows are blended once into scratch memory, and each output pixel then blends two pixels of that.
//
//   scratch    | one row's taps | each column's taps | the blended row |
KernelCode MakeOpKernel(const op::Resize& resize, const OpTypes& types) {
  const TensorType& image = types.in[0];
  const TensorType& result = types.out[0];
  const Size blended_offset = kAlignment + RoundedUp(ResizeTaps::kBytes * result.shape[2], kAlignment);

  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const Index channels = v.At(image.shape[3]);
    const Index row_length = v.At(Product(image.shape, 2));
    const Index height = v.At(result.shape[1]);
    const Index width = v.At(result.shape[2]);
    const Pointer blended = arguments.scratch + v.At(blended_offset);
    const ResizeTaps column_taps(v, resize, 1, image.shape[2], 0, width, arguments.scratch + kAlignment);
    v.For(arguments.begin, arguments.end, [&](Index row) {
      const ResizeTaps row_taps(v, resize, 0, image.shape[1], row % height, 1, arguments.scratch);
      const std::array<Index, 2> rows = row_taps.EndsOf(0);
      const Index first_row = row / height * v.At(image.shape[1]);
      v.ForTiles(row_length, v.lanes(), [&](Index start, int64_t count) {
        const auto load = [&](Index y) {
          const Index element = (first_row + y) * row_length + start;
          const Vec value = v.Convert(
              v.LoadFirst(arguments.operands[0] + element * SizeOf(image.dtype), image.dtype, count, v.lanes()),
              DType::kFloat32);
          return resize.rescale
                     ? v.Sub(value,
                             v.Splat(value.dtype, static_cast<double>(resize.rescale->input_zero_point), value.lanes))
                     : value;
        };
        const Vec upper = load(rows[0]);
        v.Store(blended + start * 4, row_taps.Blend(0, upper, load(rows[1])));
      });
      v.For(width, [&](Index x) {
        const std::array<Index, 2> columns = column_taps.EndsOf(x);
        v.ForOverlappingTiles(channels, TileOfChannels(image.shape[3], v.lanes()), [&](Index channel, int64_t lanes) {
          const auto load = [&](Index column) {
            return v.Load(blended + (column * channels + channel) * 4, DType::kFloat32, lanes);
          };
          const Vec left = load(columns[0]);
          Vec value = column_taps.Blend(x, left, load(columns[1]));
          if (resize.rescale)
            value =
                Rounded(v, v.Mul(value, v.Splat(value.dtype, resize.rescale->ratio, lanes)), resize.rescale->output);
          v.Store(arguments.operands[1] + ((row * width + x) * channels + channel) * SizeOf(result.dtype), value);
        });
      });
    });
  };
  // The last store of a row is a whole vector.
  const Size blended_bytes = RoundedUp(4 * Product(image.shape, 2), kAlignment) + kAlignment;
  return {.units = result.shape[0] * result.shape[1], .scratch_bytes = blended_offset + blended_bytes, .emit = emit};
}

}  // namespace hone
