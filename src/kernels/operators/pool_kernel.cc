// Pooling. A unit is an output row. Where windows overlap, or pixels have too few channels to fill a vector, the
// columns under the row are combined first, once for all its windows:
//
//   input rows      . a a a a a .
//                   . b b b b b .
//   columns         0 c c c c c 0      in scratch memory, between pixels that change no total
//   outputs         [-x-]
//                       [-y-]
//
// A vector then holds as many outputs as fit. It is worked out for a stride of 1, and one shuffle picks those that
// count.
#include "src/kernels/codegen/loop_nest.h"
#include "src/kernels/codegen/reduction.h"
#include "src/kernels/operators/images.h"
#include "src/kernels/operators/op_kernels.h"

namespace hone {
namespace {

// On every ISA, since scratch memory is laid out without one.
constexpr int64_t kPoolTileBytes = 64;
constexpr int64_t kMostPickingStride = 4;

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

struct PoolShape {
  op::Pool pool;
  TensorType image;
  TensorType result;
  Size output_stride;

  DType total_type() const {
    if (!pool.rescale) return IsFloat(image.dtype) && pool.sums_in_float64() ? DType::kFloat64 : image.dtype;
    return pool.window[0].kernel * pool.window[1].kernel * UINT8_MAX <= INT16_MAX ? DType::kInt16 : DType::kInt32;
  }
  int64_t tile_lanes() const { return kPoolTileBytes / SizeOf(total_type()); }

  // How many output pixels share a vector.
  int64_t pixels_in_tile() const {
    const Size& channels = image.shape[3];
    if (!channels.known() || output_stride != channels || pool.window[1].stride > kMostPickingStride) return 1;
    return std::max<int64_t>(tile_lanes() / std::max<int64_t>(channels.known_value(), 1), 1);
  }

  bool combines_columns_first() const {
    constexpr int64_t kMaxPadding = 128;  // It takes scratch memory.
    const SizedWindowAxis& window = pool.window[1];
    return image.shape[3].known() && (window.pad_before + window.pad_after).least() <= kMaxPadding &&
           (window.stride < window.extent() || pixels_in_tile() > 2);
  }

  // Scratch memory has the columns, with room to read past them, and then how many count for each element of a row.
  Size column_count() const {
    const SizedWindowAxis& window = pool.window[1];
    return (window.pad_before + image.shape[2] + window.pad_after) * image.shape[3] + kMostPickingStride * tile_lanes();
  }
  Size counts_offset() const { return RoundedUp(column_count() * SizeOf(total_type()), kAlignment); }
  bool stores_counts() const { return pool.kind == op::Pool::kAverage && pixels_in_tile() > 1; }
  Size scratch_bytes() const {
    if (!combines_columns_first()) return 0;
    const Size counts = stores_counts() ? result.shape[2] * image.shape[3] + tile_lanes() : 0;
    return counts_offset() + RoundedUp(4 * counts, kAlignment);
  }
};

class PoolEmitter {
 public:
  PoolEmitter(VectorBuilder& v, const PoolShape& shape, const KernelArguments& arguments)
      : v_(v),
        shape_(shape),
        pool_(shape.pool),
        arguments_(arguments),
        reduction_(pool_.kind == op::Pool::kAverage ? op::Reduce::kSum : op::Reduce::kMaxOrNan),
        total_type_(shape.total_type()),
        channels_(v.At(shape.image.shape[3])),
        row_length_(v.At(Product(shape.image.shape, 2))),
        width_(v.At(shape.result.shape[2])) {}

  void Emit() {
    if (shape_.combines_columns_first()) PrepareScratch();
    const Index height = v_.At(shape_.result.shape[1]);
    v_.For(arguments_.begin, arguments_.end, [&](Index row) {
      const Index y = row % height;
      const Index top = row / height * v_.At(shape_.image.shape[1]) + FirstTap(v_, pool_.window[0], y);
      top_ = arguments_.operands[0] + top * (row_length_ * SizeOf(shape_.image.dtype));
      rows_ = TapsOf(v_, pool_.window[0], y, shape_.image.shape[1]);
      counted_rows_ = CountedTaps(0, y);
      first_pixel_ = row * width_;
      shape_.combines_columns_first() ? EmitRowFromColumns() : EmitRowByWindows();
    });
  }

 private:
  Pointer Columns(Index element) const { return arguments_.scratch + element * SizeOf(total_type_); }
  Pointer Counts(Index element) const { return arguments_.scratch + (v_.At(shape_.counts_offset()) + element * 4); }
  Vec Identity(int64_t lanes) { return reduction_.Identity(v_, total_type_, lanes); }

  Index CountedTaps(int axis, Index output) {
    const TapRange taps = TapsOf(v_, pool_.window[axis], output, shape_.image.shape[axis + 1], pool_.counted[axis]);
    return Max(taps.end - taps.first, 1);
  }

  void PrepareScratch() {
    v_.ForOverlappingTiles(v_.At(shape_.column_count()), shape_.tile_lanes(),
                           [&](Index start, int64_t lanes) { v_.Store(Columns(start), Identity(lanes)); });
    if (!shape_.stores_counts()) return;
    // The last store goes past the row, as the last load does.
    v_.For(width_, [&](Index x) {
      v_.Store(Counts(x * channels_), v_.SplatCount(CountedTaps(1, x), DType::kFloat32, shape_.tile_lanes()));
    });
  }

  // Of the taps under this output row, from an element of the input's rows on. Bytes count from their zero point.
  Vec CombineColumn(Index element, int64_t lanes) {
    const DType stored = shape_.image.dtype;
    const Vec start =
        pool_.rescale ? v_.SplatIndex((rows_.first - rows_.end) * pool_.rescale->input_zero_point, total_type_, lanes)
                      : Identity(lanes);
    return v_.ForCarrying(rows_.first, rows_.end, {start}, [&](Index ky, Vecs total) {
      const Pointer cells = top_ + (ky * pool_.window[0].dilation * row_length_ + element) * SizeOf(stored);
      return Vecs{reduction_.Combine(v_, v_.Convert(v_.Load(cells, stored, lanes), total_type_), total[0])};
    })[0];
  }

  // What turns the sums of so many cells into their average.
  Vec Multiplier(Vec cells) {
    return v_.Apply(Opcode::kDiv, v_.Splat(cells.dtype, pool_.rescale ? pool_.rescale->ratio : 1, cells.lanes), cells);
  }
  std::optional<Vec> MultiplierOfPixel(Index x) {
    if (pool_.kind != op::Pool::kAverage) return std::nullopt;
    return Multiplier(v_.Convert(v_.SplatIndex(counted_rows_ * CountedTaps(1, x), DType::kInt64, 1), DType::kFloat32));
  }

  void Store(Index x, Index channel, int64_t count, Vec totals, const std::optional<Vec>& multiplier) {
    if (multiplier) {
      const Vec factors =
          multiplier->lanes == totals.lanes ? *multiplier : v_.Shuffle(*multiplier, Shape(totals.lanes));
      totals = v_.Mul(v_.Convert(totals, DType::kFloat32), factors);
    }
    if (pool_.rescale) totals = Rounded(v_, totals, pool_.rescale->output);
    const Index element = (first_pixel_ + x) * v_.At(shape_.output_stride) + channel;
    v_.Store(arguments_.operands[1] + element * SizeOf(totals.dtype), v_.Resize(totals, count));
  }

  void ForChannelTiles(const ControlFlow::TileBody& body) {
    const int64_t widest = 4 * v_.vector_bytes() / SizeOf(pool_.rescale ? DType::kInt32 : total_type_);
    v_.ForOverlappingTiles(channels_, TileOfChannels(shape_.image.shape[3], widest), body);
  }

  void EmitRowByWindows() {
    const SizedWindowAxis& window = pool_.window[1];
    v_.For(width_, [&](Index x) {
      const TapRange columns = TapsOf(v_, window, x, shape_.image.shape[2]);
      const std::optional<Vec> multiplier = MultiplierOfPixel(x);
      ForChannelTiles([&](Index channel, int64_t lanes) {
        const Vecs totals = v_.ForCarrying(columns.first, columns.end, {Identity(lanes)}, [&](Index kx, Vecs total) {
          const Index column = FirstTap(v_, window, x) + kx * window.dilation;
          return Vecs{reduction_.Combine(v_, CombineColumn(column * channels_ + channel, lanes), total[0])};
        });
        Store(x, channel, lanes, totals[0], multiplier);
      });
    });
  }

  // For a stride of 1, from an element of the window of output `x` on.
  Vec CombineColumns(Index x, Index channel, int64_t lanes) {
    constexpr int64_t kMostUnrolled = 16;
    const SizedWindowAxis& window = pool_.window[1];
    const auto load = [&](Index kx) {
      return v_.Load(Columns((x * window.stride + kx * window.dilation) * channels_ + channel), total_type_, lanes);
    };
    const auto combine = [&](Index kx, Vecs total) { return Vecs{reduction_.Combine(v_, load(kx), total[0])}; };
    Vecs total = {load(0)};
    if (window.kernel > kMostUnrolled) return v_.ForCarrying(1, window.kernel, total, combine)[0];
    for (int64_t kx = 1; kx < window.kernel; ++kx) total = combine(kx, total);
    return total[0];
  }

  void EmitRowFromColumns() {
    const Index first_inside = v_.At(pool_.window[1].pad_before) * channels_;
    const int64_t widest = 4 * v_.vector_bytes() / SizeOf(total_type_);
    v_.ForOverlappingTiles(
        row_length_, TileOfChannels(Product(shape_.image.shape, 2), widest),
        [&](Index start, int64_t lanes) { v_.Store(Columns(first_inside + start), CombineColumn(start, lanes)); });
    if (shape_.pixels_in_tile() > 1)
      return v_.ForOverlappingTiles(width_, shape_.pixels_in_tile(),
                                    [&](Index x, int64_t pixels) { EmitPixels(x, pixels); });
    v_.For(width_, [&](Index x) {
      const std::optional<Vec> multiplier = MultiplierOfPixel(x);
      ForChannelTiles([&](Index channel, int64_t lanes) {
        Store(x, channel, lanes, CombineColumns(x, channel, lanes), multiplier);
      });
    });
  }

  void EmitPixels(Index x, int64_t pixels) {
    const int64_t channels = channels_.known_value();
    const int64_t count = pixels * channels;
    // Lanes after the last pixel fill the vector up, and are not stored.
    IntList picks(PowerOfTwoFrom(count));
    for (int64_t i = 0; i < count; ++i) picks[i] = i / channels * pool_.window[1].stride * channels + i % channels;
    const Vec totals = v_.Shuffle(CombineColumns(x, 0, PowerOfTwoFrom(picks[count - 1] + 1)), picks);
    std::optional<Vec> multiplier;
    if (shape_.stores_counts()) {
      const Vec columns = v_.Load(Counts(x * channels), DType::kFloat32, totals.lanes);
      multiplier = Multiplier(v_.Mul(columns, v_.SplatCount(counted_rows_, DType::kFloat32, totals.lanes)));
    }
    Store(x, 0, count, totals, multiplier);
  }

  VectorBuilder& v_;
  const PoolShape& shape_;
  const op::Pool& pool_;
  const KernelArguments& arguments_;
  const Reduction reduction_;
  const DType total_type_;
  const Index channels_;
  const Index row_length_;
  const Index width_;

  // Of the output row that is being emitted.
  Pointer top_;  // The input row under its first tap, which may lie above the image.
  TapRange rows_;
  Index counted_rows_;
  Index first_pixel_;
};

}  // namespace

KernelCode MakeOpKernel(const op::Pool& pool, const OpTypes& types) {
  const PoolShape shape = {pool, types.in[0], types.out[0], types.PixelStride(1)};
  return {
      .units = shape.result.shape[0] * shape.result.shape[1],
      .scratch_bytes = shape.scratch_bytes(),
      .emit = [shape](VectorBuilder& v, const KernelArguments& arguments) { PoolEmitter(v, shape, arguments).Emit(); }};
}

}  // namespace hone
