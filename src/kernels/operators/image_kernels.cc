// Pooling and bilinear resizing, vectorized over channels. A unit is an output row.
#include "src/base/arithmetic.h"
#include "src/kernels/codegen/copies.h"
#include "src/kernels/codegen/loop_nest.h"
#include "src/kernels/codegen/reduction.h"
#include "src/kernels/operators/op_kernels.h"

namespace hone {
namespace {

Vec Rounded(VectorBuilder& v, Vec value, const OutputRange& range) {
  return v.Evaluate(UnaryFormula(DType::kFloat32, [&](Expr x) { return RoundInto(x, range); }), {value});
}

// The widest tile that is worth having for so many channels.
int64_t TileOfChannels(const Size& channels, int64_t widest) {
  return PowerOfTwoUpTo(std::clamp<int64_t>(channels.most(), 1, widest));
}

// Where the window of an output starts.
Index FirstTap(VectorBuilder& v, const SizedWindowAxis& window, Index output) {
  return output * window.stride - v.At(window.pad_before);
}

// The taps of an output that lie in the image, or in the margin around it.
TapRange TapsOf(VectorBuilder& v, const SizedWindowAxis& window, Index output, const Size& size,
                const op::Pool::Margin& margin = {}) {
  const bool is_cut = window.pad_before != margin.before || window.pad_after != margin.after;
  return TapsInside({window.kernel, window.stride, window.dilation, is_cut ? 1 : 0},
                    FirstTap(v, window, output) + v.At(margin.before), v.At(size + margin.before + margin.after));
}

void EmitPoolPixel(VectorBuilder& v, const op::Pool& pool, const TensorType& image, Pointer input, Index y, Index x,
                   const std::optional<Vec>& multiplier, const std::function<void(Index channel, Vec)>& store) {
  const SizeList& shape = image.shape;
  const Index top = FirstTap(v, pool.window[0], y);
  const Index left = FirstTap(v, pool.window[1], x);
  const TapRange rows = TapsOf(v, pool.window[0], y, shape[1]);
  const TapRange columns = TapsOf(v, pool.window[1], x, shape[2]);
  const Reduction reduction(pool.kind == op::Pool::kAverage ? op::Reduce::kSum : op::Reduce::kMaxOrNan);
  const bool is_long_sum = IsFloat(image.dtype) && pool.sums_in_float64();
  const DType total_type = pool.rescale ? DType::kInt32 : is_long_sum ? DType::kFloat64 : image.dtype;
  const Index channels = v.At(shape[3]);
  v.ForOverlappingTiles(
      channels, TileOfChannels(shape[3], 4 * v.vector_bytes() / SizeOf(total_type)), [&](Index channel, int64_t lanes) {
        Vec total = v.ForCarrying(
            rows.first, rows.end, {reduction.Identity(v, total_type, lanes)}, [&](Index ky, const Vecs& outer) {
              return v.ForCarrying(columns.first, columns.end, outer, [&](Index kx, Vecs inner) {
                const Index cell =
                    (top + ky * pool.window[0].dilation) * v.At(shape[2]) + left + kx * pool.window[1].dilation;
                const Vec value = v.Convert(
                    v.Load(input + (cell * channels + channel) * SizeOf(image.dtype), image.dtype, lanes), total_type);
                return Vecs{reduction.Combine(v, value, inner[0])};
              });
            })[0];
        if (pool.rescale) {
          const auto count = [&](const TapRange& taps) {
            return v.SplatIndex(taps.end - taps.first, total_type, lanes);
          };
          const Vec zero_point = v.Splat(total_type, static_cast<double>(pool.rescale->input_zero_point), lanes);
          total = v.Convert(v.Sub(total, v.Mul(v.Mul(count(rows), zero_point), count(columns))), DType::kFloat32);
        }
        if (is_long_sum) total = v.Convert(total, DType::kFloat32);
        if (multiplier) total = v.Mul(total, v.Shuffle(*multiplier, Shape(lanes)));
        store(channel, pool.rescale ? Rounded(v, total, pool.rescale->output) : total);
      });
}

// Sums of bytes are exact in any order, so a row's columns are summed once, in int16, for all its windows.
bool SumsColumnsFirst(const op::Pool& pool, const TensorType& image) {
  constexpr int64_t kMaxPadding = 128;  // It takes scratch memory.
  return pool.kind == op::Pool::kAverage && pool.rescale && pool.window[1].stride < pool.window[1].extent() &&
         pool.window[0].kernel * pool.window[1].kernel * UINT8_MAX <= INT16_MAX &&
         (pool.window[1].pad_before + pool.window[1].pad_after).least() <= kMaxPadding && image.shape[3].known();
}

Size ColumnSumsLength(const op::Pool& pool, const TensorType& image) {
  return (pool.window[1].pad_before + image.shape[2] + pool.window[1].pad_after) * image.shape[3];
}

// Leaves the sums of the values less their zero point in `to`, whose padding is 0 already.
void EmitColumnSums(VectorBuilder& v, const op::Pool& pool, const op::Rescale& rescale, const TensorType& image,
                    Pointer input, Index y, Pointer to) {
  const Index length = v.At(Product(image.shape, 2));
  const Index top = FirstTap(v, pool.window[0], y);
  const TapRange rows = TapsOf(v, pool.window[0], y, image.shape[1]);
  v.ForOverlappingTiles(length, 2 * v.vector_bytes(), [&](Index start, int64_t lanes) {
    const Vec zero_points = v.SplatIndex((rows.end - rows.first) * -rescale.input_zero_point, DType::kInt16, lanes);
    const Vecs sums = v.ForCarrying(rows.first, rows.end, {zero_points}, [&](Index ky, Vecs sum) {
      const Vec row = v.Load(input + ((top + ky * pool.window[0].dilation) * length + start), image.dtype, lanes);
      return Vecs{v.Add(sum[0], v.Convert(row, DType::kInt16))};
    });
    v.Store(to + (start + v.At(pool.window[1].pad_before * image.shape[3])) * 2, sums[0]);
  });
}

void EmitAverageOfColumnSums(VectorBuilder& v, const SizedWindowAxis& window, int64_t channels, Pointer sums,
                             Vec multiplier, const OutputRange& range,
                             const std::function<void(Index channel, Vec)>& store) {
  v.ForOverlappingTiles(channels, v.vector_bytes(), [&](Index channel, int64_t count) {
    const int64_t lanes = PowerOfTwoFrom(count);
    Vec total = v.Splat(DType::kInt16, 0, lanes);
    for (int64_t kx = 0; kx < window.kernel; ++kx)
      total =
          v.Add(total, v.LoadFirst(sums + (channel + kx * window.dilation * channels) * 2, total.dtype, count, lanes));
    store(channel,
          v.Resize(Rounded(v, v.Mul(v.Convert(total, DType::kFloat32), v.Shuffle(multiplier, Shape(lanes))), range),
                   count));
  });
}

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

KernelCode MakeOpKernel(const op::Pool& pool, const OpTypes& types) {
  const TensorType& image = types.in[0];
  const TensorType& result = types.out[0];
  const bool sums_columns = SumsColumnsFirst(pool, image);
  const Size scratch_bytes = sums_columns ? RoundedUp(2 * ColumnSumsLength(pool, image), kAlignment) : 0;

  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const auto counted_taps = [&](int axis, Index output) {
      const TapRange taps = TapsOf(v, pool.window[axis], output, image.shape[axis + 1], pool.counted[axis]);
      return Max(taps.end - taps.first, 1);
    };
    const Index height = v.At(result.shape[1]);
    const Index width = v.At(result.shape[2]);
    EmitFill(v, v.Data(std::string(8, 0)), 8, arguments.scratch, v.At(scratch_bytes));
    v.For(arguments.begin, arguments.end, [&](Index row) {
      const Pointer input = arguments.operands[0] + row / height * v.At(Product(image.shape, 1) * SizeOf(image.dtype));
      const Index y = row % height;
      const Index counted_rows = counted_taps(0, y);
      if (sums_columns) EmitColumnSums(v, pool, *pool.rescale, image, input, y, arguments.scratch);
      v.For(width, [&](Index x) {
        std::optional<Vec> multiplier;
        if (pool.kind == op::Pool::kAverage) {
          const Vec cells = v.SplatIndex(counted_rows * counted_taps(1, x), DType::kInt64, 1);
          multiplier = v.Apply(Opcode::kDiv, v.Splat(DType::kFloat32, pool.rescale ? pool.rescale->ratio : 1, 1),
                               v.Convert(cells, DType::kFloat32));
        }
        const auto store = [&](Index channel, Vec value) {
          const Index element = (row * width + x) * v.At(types.PixelStride(1)) + channel;
          v.Store(arguments.operands[1] + element * SizeOf(result.dtype), value);
        };
        if (!sums_columns) return EmitPoolPixel(v, pool, image, input, y, x, multiplier, store);
        const int64_t channels = image.shape[3].known_value();
        EmitAverageOfColumnSums(v, pool.window[1], channels,
                                arguments.scratch + x * (pool.window[1].stride * channels * 2), *multiplier,
                                pool.rescale->output, store);
      });
    });
  };
  return {.units = result.shape[0] * result.shape[1], .scratch_bytes = scratch_bytes, .emit = emit};
}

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
