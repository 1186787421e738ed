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

template <typename T>
Pointer TableOf(VectorBuilder& v, const std::vector<T>& values) {
  return v.Data({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
}

void EmitPoolPixel(VectorBuilder& v, const op::Pool& pool, const TensorType& image, Pointer input, Index y, Index x,
                   const std::optional<Vec>& multiplier, const std::function<void(Index channel, Vec)>& store) {
  const Shape& shape = image.shape;
  const Index top = y * pool.window[0].stride - pool.window[0].pad_before;
  const Index left = x * pool.window[1].stride - pool.window[1].pad_before;
  const TapRange rows = TapsInside(pool.window[0], top, shape[1]);
  const TapRange columns = TapsInside(pool.window[1], left, shape[2]);
  const Reduction reduction(pool.kind == op::Pool::kAverage ? op::Reduce::kSum : op::Reduce::kMaxOrNan);
  const bool is_long_sum = IsFloat(image.dtype) && pool.sums_in_float64();
  const DType total_type = pool.rescale ? DType::kInt32 : is_long_sum ? DType::kFloat64 : image.dtype;
  const int64_t tile = PowerOfTwoUpTo(shape[3]);
  v.ForOverlappingTiles(
      shape[3], std::min(tile, 4 * v.vector_bytes() / SizeOf(total_type)), [&](Index channel, int64_t lanes) {
        Vec total = v.ForCarrying(
            rows.first, rows.end, {reduction.Identity(v, total_type, lanes)}, [&](Index ky, const Vecs& outer) {
              return v.ForCarrying(columns.first, columns.end, outer, [&](Index kx, Vecs inner) {
                const Index cell =
                    (top + ky * pool.window[0].dilation) * shape[2] + left + kx * pool.window[1].dilation;
                const Vec value = v.Convert(
                    v.Load(input + (cell * shape[3] + channel) * SizeOf(image.dtype), image.dtype, lanes), total_type);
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
bool SumsColumnsFirst(const op::Pool& pool) {
  constexpr int64_t kMaxPadding = 128;  // It takes scratch memory.
  return pool.kind == op::Pool::kAverage && pool.rescale && pool.window[1].stride < pool.window[1].extent() &&
         pool.window[0].kernel * pool.window[1].kernel * UINT8_MAX <= INT16_MAX &&
         pool.window[1].pad_before + pool.window[1].pad_after <= kMaxPadding;
}

int64_t ColumnSumsLength(const op::Pool& pool, const TensorType& image) {
  return (pool.window[1].pad_before + image.shape[2] + pool.window[1].pad_after) * image.shape[3];
}

// Leaves the sums of the values less their zero point in `to`, whose padding is 0 already.
void EmitColumnSums(VectorBuilder& v, const op::Pool& pool, const op::Rescale& rescale, const TensorType& image,
                    Pointer input, Index y, Pointer to) {
  const int64_t length = Product(image.shape, 2);
  const Index top = y * pool.window[0].stride - pool.window[0].pad_before;
  const TapRange rows = TapsInside(pool.window[0], top, image.shape[1]);
  v.ForOverlappingTiles(length, 2 * v.vector_bytes(), [&](Index start, int64_t lanes) {
    const Vec zero_points = v.SplatIndex((rows.end - rows.first) * -rescale.input_zero_point, DType::kInt16, lanes);
    const Vecs sums = v.ForCarrying(rows.first, rows.end, {zero_points}, [&](Index ky, Vecs sum) {
      const Vec row = v.Load(input + ((top + ky * pool.window[0].dilation) * length + start), image.dtype, lanes);
      return Vecs{v.Add(sum[0], v.Convert(row, DType::kInt16))};
    });
    v.Store(to + (start + pool.window[1].pad_before * image.shape[3]) * 2, sums[0]);
  });
}

void EmitAverageOfColumnSums(VectorBuilder& v, const WindowAxis& window, int64_t channels, Pointer sums, Vec multiplier,
                             const OutputRange& range, const std::function<void(Index channel, Vec)>& store) {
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

Vec Blend(VectorBuilder& v, Vec low, Vec high, Pointer tap) {
  const Vec weight = v.LoadRepeated(tap + int64_t{offsetof(op::Resize::Tap, weight)}, DType::kFloat32, 1, low.lanes);
  return v.Add(low, v.Mul(v.Sub(high, low), weight));
}

std::array<Index, 2> EndsOf(VectorBuilder& v, Pointer tap) {
  return {v.LoadIndex(tap, DType::kInt32), v.LoadIndex(tap + int64_t{offsetof(op::Resize::Tap, high)}, DType::kInt32)};
}

}  // namespace

KernelCode MakeOpKernel(const op::Pool& pool, const OpTypes& types) {
  const TensorType& image = types.in[0];
  const TensorType& result = types.out[0];
  const int64_t scratch_bytes = SumsColumnsFirst(pool) ? RoundUp(2 * ColumnSumsLength(pool, image), kAlignment) : 0;
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    const bool average = pool.kind == op::Pool::kAverage;
    const std::array<Pointer, 2> divisors = {average ? TableOf(v, pool.divisors[0]) : Pointer(),
                                             average ? TableOf(v, pool.divisors[1]) : Pointer()};
    EmitFill(v, v.Data(std::string(8, 0)), 8, arguments.scratch, scratch_bytes);
    v.For(arguments.begin, arguments.end, [&](Index row) {
      const Pointer input =
          arguments.operands[0] + row / result.shape[1] * (Product(image.shape, 1) * SizeOf(image.dtype));
      const Index y = row % result.shape[1];
      if (scratch_bytes > 0) EmitColumnSums(v, pool, *pool.rescale, image, input, y, arguments.scratch);
      v.For(result.shape[2], [&](Index x) {
        std::optional<Vec> multiplier;
        if (average) {
          const Vec cells =
              v.Mul(v.Load(divisors[0] + y * 8, DType::kInt64, 1), v.Load(divisors[1] + x * 8, DType::kInt64, 1));
          multiplier = v.Apply(Opcode::kDiv, v.Splat(DType::kFloat32, pool.rescale ? pool.rescale->ratio : 1, 1),
                               v.Convert(cells, DType::kFloat32));
        }
        const auto store = [&](Index channel, Vec value) {
          const Index element = (row * result.shape[2] + x) * types.PixelStride(1).known_value() + channel;
          v.Store(arguments.operands[1] + element * SizeOf(result.dtype), value);
        };
        if (scratch_bytes == 0) return EmitPoolPixel(v, pool, image, input, y, x, multiplier, store);
        EmitAverageOfColumnSums(v, pool.window[1], image.shape[3],
                                arguments.scratch + x * (pool.window[1].stride * image.shape[3] * 2), *multiplier,
                                pool.rescale->output, store);
      });
    });
  };
  return {.units = {result.shape[0] * result.shape[1]}, .scratch_bytes = scratch_bytes, .emit = emit};
}

// The two input rows are blended once into scratch memory, and each output pixel then blends two pixels of that.
KernelCode MakeOpKernel(const op::Resize& resize, const OpTypes& types) {
  const TensorType& image = types.in[0];
  const TensorType& result = types.out[0];
  const int64_t channels = image.shape[3];
  const int64_t row_length = image.shape[2] * channels;
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    constexpr int64_t kTapBytes = sizeof(op::Resize::Tap);
    const Pointer row_taps = TableOf(v, resize.taps[0]);
    const Pointer column_taps = TableOf(v, resize.taps[1]);
    v.For(arguments.begin, arguments.end, [&](Index row) {
      const Pointer row_tap = row_taps + row % result.shape[1] * kTapBytes;
      const std::array<Index, 2> rows = EndsOf(v, row_tap);
      v.ForTiles(row_length, v.lanes(), [&](Index start, int64_t count) {
        const auto load = [&](Index y) {
          const Index element = (row / result.shape[1] * image.shape[1] + y) * row_length + start;
          const Vec value = v.Convert(
              v.LoadFirst(arguments.operands[0] + element * SizeOf(image.dtype), image.dtype, count, v.lanes()),
              DType::kFloat32);
          return resize.rescale
                     ? v.Sub(value,
                             v.Splat(value.dtype, static_cast<double>(resize.rescale->input_zero_point), value.lanes))
                     : value;
        };
        v.Store(arguments.scratch + start * 4, Blend(v, load(rows[0]), load(rows[1]), row_tap));
      });
      v.For(result.shape[2], [&](Index x) {
        const Pointer tap = column_taps + x * kTapBytes;
        const std::array<Index, 2> columns = EndsOf(v, tap);
        const int64_t tile = PowerOfTwoUpTo(channels);
        v.ForOverlappingTiles(channels, std::min(tile, v.lanes()), [&](Index channel, int64_t lanes) {
          const auto load = [&](Index column) {
            return v.Load(arguments.scratch + (column * channels + channel) * 4, DType::kFloat32, lanes);
          };
          Vec value = Blend(v, load(columns[0]), load(columns[1]), tap);
          if (resize.rescale)
            value =
                Rounded(v, v.Mul(value, v.Splat(value.dtype, resize.rescale->ratio, lanes)), resize.rescale->output);
          v.Store(arguments.operands[1] + ((row * result.shape[2] + x) * channels + channel) * SizeOf(result.dtype),
                  value);
        });
      });
    });
  };
  return {
      .units = {result.shape[0] * result.shape[1]}, .scratch_bytes = RoundUp(4 * row_length, kAlignment), .emit = emit};
}

}  // namespace hone
