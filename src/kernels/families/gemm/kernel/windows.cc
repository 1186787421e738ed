#include "src/kernels/families/gemm/kernel/windows.h"

#include "src/kernels/codegen/loop_nest.h"
#include "src/kernels/parts/register_tile.h"

namespace hone::gemm {
namespace {

bool PaddingIsZero(const KernelSpec& spec) {
  const DType operand = spec.plan().dot.operand();
  // Widening keeps a value as it is, and a byte operand shifts it to its own type.
  const DType read_as = IsByte(operand) ? operand : ToDType(spec.task().input_type());
  return spec.values().input_zero_point == (IsSigned(read_as) ? ValueClass::kMiddle : ValueClass::kLowest);
}

// A row of any width may end in a tile of one pixel, which is slow. So where a tile has much to do, and few enough
// pixels to give each an address of its own, it always goes on into the next row.
bool CrossesRows(const KernelSpec& spec, const MatrixBlocks& blocks) {
  constexpr int64_t kManySteps = 32;
  constexpr int64_t kFewPixels = 6;
  const auto& plan = spec.plan_as<GemmPlan>();
  const bool pays =
      spec.has_open_images() && plan.steps() >= kManySteps && plan.schedule.tile_pixels() <= kFewPixels && !plan.paired;
  return blocks.rows() > 1 && (plan.schedule.cross_rows() != 0 || pays);
}

}  // namespace

Windows::Windows(VectorBuilder& v, const KernelSpec& spec, Pointer padding_pixel)
    : v_(v),
      task_(spec.task()),
      plan_(spec.plan_as<GemmPlan>()),
      is_open_(spec.has_open_images()),
      images_(spec.images()),
      blocks_(spec),
      crosses_rows_(CrossesRows(spec, blocks_)),
      height_(ToWindow(task_.height())),
      width_(ToWindow(task_.width())),
      padding_pixel_(padding_pixel),
      padding_is_zero_(PaddingIsZero(spec)),
      pixel_bytes_(task_.input_channels() * SizeOf(plan_.dot.operand())),
      row_bytes_(v.At((plan_.staged() ? blocks_.input_columns() : images_.width.inputs) * pixel_bytes_)) {}

void Windows::StartBlock(const UnitPosition& unit, Pointer pixels) {
  corner_ = blocks_.are_stretches() ? Pixel{0, unit.pixel_start} : Pixel{unit.pixel_start, 0};
  rows_ = blocks_.are_stretches() ? 1 : unit.items;
  columns_ = blocks_.are_stretches() ? unit.items : v_.At(blocks_.columns());
  if (plan_.staged()) {
    first_window_ = pixels;
  } else if (plan_.one_row) {
    first_window_ = pixels + unit.pixel_start * pixel_bytes_;
  } else {
    first_window_ = pixels + ((unit.image * v_.At(images_.height.inputs) + FirstInputRow()) * row_bytes_ +
                              FirstInputColumn() * pixel_bytes_);
  }
}

// Dividing by a width that is not known is slow, so only the first pixel is found that way.
std::vector<Pixel> Windows::CrossingPixels(Index start, int64_t count) const {
  const Index first_row = start / columns_;
  std::vector<Pixel> pixels = {{first_row, start - first_row * columns_}};
  while (std::ssize(pixels) < count) {
    const auto [row, column] = pixels.back();
    const Condition ends_row = Equal(column + 1, columns_);
    pixels.push_back({Select(ends_row, row + 1, row), Select(ends_row, 0, column + 1)});
  }
  return pixels;
}

PixelTile Windows::MakeTile(Index group, Index row, Index start, int64_t count) const {
  const Pointer source = first_window_ + group * (pixel_bytes_ / task_.groups());
  const auto window = [&](Pixel pixel) {
    return source + (pixel.row * (height_.stride * row_bytes_) + pixel.column * (width_.stride * pixel_bytes_));
  };
  const bool crosses = crosses_rows_;
  PixelTile tile = {.first = row * columns_ + start};
  if (plan_.paired) {
    tile.offset = group * (pixel_bytes_ / task_.groups()) + row * (height_.stride * row_bytes_) +
                  start * (width_.stride * pixel_bytes_);
  }
  const std::vector<Pixel> open_pixels = crosses && is_open_ ? CrossingPixels(start, count) : std::vector<Pixel>();
  for (int64_t i = 0; i < count; ++i) {
    const Pixel pixel = !crosses   ? Pixel{row, start + i}
                        : is_open_ ? open_pixels[i]
                                   : Pixel{(start + i) / columns_, (start + i) % columns_};
    tile.pixels.push_back(pixel);
    tile.windows.push_back(crosses || i == 0 ? window(pixel) : tile.windows[0] + i * width_.stride * pixel_bytes_);
  }
  return tile;
}

void Windows::ForPixelTiles(Index group, int64_t size, const std::function<void(const PixelTile&)>& body) {
  if (const Blocking& blocks = plan_.blocks; !is_open_ && plan_.short_last_block() && blocks.overlaps()) {
    // Blocks come in two lengths, and each has its own last tile.
    const Index pixels = Min(blocks.total - corner_.column, blocks.size);
    v_.For(pixels / size, [&](Index i) { body(MakeTile(group, 0, i * size, size)); });
    for (const int64_t length : {blocks.size, blocks.total % blocks.size}) {
      if (const int64_t rest = length % size; rest > 0)
        v_.If(Equal(pixels, length), [&] { body(MakeTile(group, 0, length - rest, rest)); });
    }
    return;
  }
  v_.For(crosses_rows_ ? 1 : rows_, [&](Index row) {
    v_.ForRegisterTiles(crosses_rows_ ? rows_ * columns_ : columns_, size,
                        [&](Index start, int64_t count) { body(MakeTile(group, row, start, count)); });
  });
}

Pointer Windows::TapOrPadding(Pointer tap, Pixel pixel, Index down, Index across) const {
  const Index row = FirstInputRow() + pixel.row * height_.stride + down * height_.dilation;
  const Index column = pixel.column * width_.stride + across * width_.dilation + FirstInputColumn();
  return Select(Both(Inside(row, v_.At(images_.height.inputs)), Inside(column, v_.At(images_.width.inputs))), tap,
                padding_pixel_);
}

Vecs Windows::ForSegments(const PixelTile& tile, bool unroll, const Vecs& initial, const SegmentBody& body,
                          std::optional<Pointer> paired) {
  const auto repeat = [&](Index first, Index end, Vecs sums, const std::function<Vecs(Index, Vecs)>& inner) {
    if (!unroll) return v_.ForCarrying(first, end, sums, inner);
    for (int64_t i = first.known_value(); i < end.known_value(); ++i) sums = inner(i, sums);
    return sums;
  };
  TapRange rows = {0, height_.kernel};
  if (padding_is_zero_ && !unroll && !crosses_rows_)
    rows = TapsInside(height_, FirstInputRow() + tile.pixels[0].row * height_.stride, v_.At(images_.height.inputs));
  return repeat(rows.first, rows.end, initial, [&](Index down, const Vecs& outer_sums) {
    return repeat(0, plan_.segments_across, outer_sums, [&](Index across, const Vecs& sums) {
      const Index offset = down * (height_.dilation * row_bytes_) + across * (width_.dilation * pixel_bytes_);
      std::vector<Pointer> inputs = Advance(tile.windows, offset);
      for (int64_t i = 0; paired && i < std::ssize(inputs); ++i)
        inputs[i] = i == 0 ? *paired + 2 * (tile.offset + offset) : inputs[0] + 2 * i * width_.stride * pixel_bytes_;
      if (plan_.checks_bounds()) {
        for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = TapOrPadding(inputs[i], tile.pixels[i], down, across);
      }
      return body(down * plan_.segments_across + across, inputs, sums);
    });
  });
}

}  // namespace hone::gemm
