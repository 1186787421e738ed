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

}  // namespace

Windows::Windows(VectorBuilder& v, const KernelSpec& spec, Pointer padding_pixel)
    : v_(v),
      task_(spec.task()),
      plan_(spec.plan_as<GemmPlan>()),
      height_(ToWindow(task_.height())),
      width_(ToWindow(task_.width())),
      padding_pixel_(padding_pixel),
      padding_is_zero_(PaddingIsZero(spec)),
      pixel_bytes_(task_.input_channels() * SizeOf(plan_.dot.operand())),
      row_bytes_((plan_.staged() ? plan_.input_columns : task_.width().size()) * pixel_bytes_) {}

Pointer Windows::FirstInInput(Pointer input, const UnitPosition& unit) const {
  if (plan_.one_row) return input + unit.pixel_start * pixel_bytes_;
  return input +
         ((unit.image * task_.height().size() + FirstInputRow(unit)) * row_bytes_ - width_.pad_before * pixel_bytes_);
}

void Windows::StartBlock(const UnitPosition& unit, Pointer first_window) {
  unit_ = unit;
  first_window_ = first_window;
}

PixelTile Windows::MakeTile(Index group, Index row, Index start, int64_t count) const {
  const Pointer source = first_window_ + group * (pixel_bytes_ / task_.groups());
  const auto window = [&](Pixel pixel) {
    return source + (pixel.row * (height_.stride * row_bytes_) + pixel.column * (width_.stride * pixel_bytes_));
  };
  const bool crosses = plan_.schedule.cross_rows() != 0;
  PixelTile tile = {.first = row * plan_.block_columns + start};
  for (int64_t i = 0; i < count; ++i) {
    const Pixel pixel =
        crosses ? Pixel{(start + i) / plan_.block_columns, (start + i) % plan_.block_columns} : Pixel{row, start + i};
    tile.pixels.push_back(pixel);
    tile.windows.push_back(crosses || i == 0 ? window(pixel) : tile.windows[0] + i * width_.stride * pixel_bytes_);
  }
  return tile;
}

void Windows::ForPixelTiles(Index group, int64_t size, const std::function<void(const PixelTile&)>& body) {
  if (const Blocking& blocks = plan_.blocks; plan_.short_last_block() && blocks.overlaps()) {
    // Blocks come in two lengths, and each has its own last tile.
    const Index pixels = Min(blocks.total - unit_.pixel_start, blocks.size);
    v_.For(pixels / size, [&](Index i) { body(MakeTile(group, 0, i * size, size)); });
    for (const int64_t length : {blocks.size, blocks.total % blocks.size}) {
      if (const int64_t rest = length % size; rest > 0)
        v_.If(Equal(pixels, length), [&] { body(MakeTile(group, 0, length - rest, rest)); });
    }
    return;
  }
  v_.For(plan_.block_pixels() / plan_.run_pixels(), [&](Index row) {
    v_.ForTiles(plan_.run_pixels(), size,
                [&](Index start, int64_t count) { body(MakeTile(group, row, start, count)); });
  });
}

Pointer Windows::TapOrPadding(Pointer tap, Pixel pixel, Index down, Index across) const {
  const Index row = FirstInputRow(unit_) + pixel.row * height_.stride + down * height_.dilation;
  const Index column = pixel.column * width_.stride + across * width_.dilation - width_.pad_before;
  return Select(Both(Inside(row, task_.height().size()), Inside(column, task_.width().size())), tap, padding_pixel_);
}

Vecs Windows::ForSegments(const PixelTile& tile, bool unroll, const Vecs& initial, const SegmentBody& body) {
  const auto repeat = [&](Index first, Index end, Vecs sums, const std::function<Vecs(Index, Vecs)>& inner) {
    if (!unroll) return v_.ForCarrying(first, end, sums, inner);
    for (int64_t i = first.known_value(); i < end.known_value(); ++i) sums = inner(i, sums);
    return sums;
  };
  TapRange rows = {0, height_.kernel};
  if (padding_is_zero_ && !unroll && plan_.schedule.cross_rows() == 0)
    rows = TapsInside(height_, FirstInputRow(unit_) + tile.pixels[0].row * height_.stride, task_.height().size());
  return repeat(rows.first, rows.end, initial, [&](Index down, const Vecs& outer_sums) {
    return repeat(0, plan_.segments_across, outer_sums, [&](Index across, const Vecs& sums) {
      const Index offset = down * (height_.dilation * row_bytes_) + across * (width_.dilation * pixel_bytes_);
      std::vector<Pointer> inputs = Advance(tile.windows, offset);
      if (plan_.checks_bounds()) {
        for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = TapOrPadding(inputs[i], tile.pixels[i], down, across);
      }
      return body(down * plan_.segments_across + across, inputs, sums);
    });
  });
}

}  // namespace hone::gemm
