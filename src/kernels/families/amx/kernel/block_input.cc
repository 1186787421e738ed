#include "src/kernels/families/amx/kernel/block_input.h"

#include <bit>

#include "src/kernels/parts/packed_layout.h"
#include "src/kernels/parts/staging.h"

namespace hone::amx {
namespace {

// Up to this many pieces of a window are copied without a loop.
constexpr int64_t kMostUnrolledPieces = 16;

}  // namespace

BlockInput::BlockInput(const KernelSpec& spec, ScratchLayout& scratch)
    : spec_(spec),
      task_(spec.task()),
      plan_(spec.plan_as<AmxPlan>()),
      source_(plan_.SourceFor(task_, spec.input().view, /*must_stage=*/spec.has_open_images())) {
  // Short pieces are gathered with loads that run past their end, which only a copy has room for.
  const bool gathers_in_place = plan_.gathers() && task_.input_layout() == Task::NHWC && PaddingOf(task_) == Halo() &&
                                task_.input_channels() >= kTileRowBytes && !spec.has_open_images();
  if (!source_.in_place && !gathers_in_place) {
    staged_rows_ = plan_.one_row ? 1 : InputsFor(task_.height(), plan_.block_rows);
    staged_columns_ = plan_.gathers() ? InputsFor(task_.width(), plan_.block_columns) : source_.row_pixels;
    staged_pixel_bytes_ = plan_.gathers() ? task_.input_channels() : source_.pixel_bytes;
    staged_ = scratch.Reserve(staged_rows_ * staged_columns_ * staged_pixel_bytes_ + kTileRowBytes);
  }
  if (plan_.gathers()) gathered_ = scratch.Reserve(plan_.block_pixels() * plan_.pixel_bytes + kTileRowBytes);
}

IntList BlockInput::StepOffsets() const {
  IntList offsets;
  for (int64_t segment = 0; segment < plan_.segments; ++segment) {
    const int64_t row = segment / plan_.segments_across * task_.height().dilation();
    const int64_t column = segment % plan_.segments_across * task_.width().dilation();
    for (int64_t step = 0; step < plan_.segment_steps; ++step)
      offsets.push_back((row * source_.row_pixels + column) * source_.pixel_bytes + plan_.StepOffset(step));
  }
  return offsets;
}

Pointer BlockInput::FirstInInput(const KernelArguments& arguments, const UnitPosition& unit) const {
  const Pointer input = arguments.operands[kConvInput];
  if (plan_.one_row) return input + spec_.input().Offset(unit.pixel_start);
  const Index row = unit.pixel_start * task_.height().stride() - task_.height().pad_before();
  return input + spec_.input().Offset(unit.image, row, Index(-task_.width().pad_before()));
}

Pointer BlockInput::FirstWindow(const KernelArguments& arguments, const UnitPosition& unit) const {
  if (source_.in_place) return FirstInInput(arguments, unit);
  return arguments.scratch + (plan_.gathers() ? gathered_ : staged_);
}

void BlockInput::Prepare(VectorBuilder& v, const KernelArguments& arguments, const UnitPosition& unit,
                         Index first_column) const {
  if (source_.in_place) return;
  const Pointer input = arguments.operands[kConvInput];
  const Pointer staged = arguments.scratch + staged_;
  const Pointer gathered = arguments.scratch + gathered_;
  if (plan_.one_row) {
    return StageInputPixels(v, spec_, input, unit.pixel_start, unit.items,
                            {staged, DType::kUInt8, staged_pixel_bytes_});
  }
  if (staged_rows_ == 0) {
    const ViewedImages images = spec_.input();
    return Gather(v,
                  {FirstInInput(arguments, unit), images.pixel_stride(), images.row_places() * images.pixel_stride()},
                  gathered);
  }
  StagePaddedRows(v, spec_, input, unit.image, unit.pixel_start,
                  {staged, DType::kUInt8, staged_rows_, staged_columns_, HONE_HEADER_FIELD(arguments, operand_padding),
                   staged_pixel_bytes_, first_column});
  if (plan_.gathers()) Gather(v, {staged, staged_pixel_bytes_, staged_columns_ * staged_pixel_bytes_}, gathered);
}

// A window is copied in pieces: kernel rows where those are contiguous, and else taps. A short piece takes one load and
// one store, which run past its end. The next piece overwrites that, and after the last it meets weights of 0.
void BlockInput::Gather(VectorBuilder& v, const Rows& from, Pointer to) const {
  const Task::Axis& h = task_.height();
  const Task::Axis& w = task_.width();
  const DType stored = staged_rows_ > 0 ? DType::kUInt8 : ToDType(task_.input_type());
  const int64_t pieces_across = w.dilation() == 1 && from.pixel_bytes == task_.input_channels() ? 1 : w.kernel();
  const int64_t pieces = h.kernel() * pieces_across;
  const int64_t piece_bytes = plan_.segment_length / pieces;
  const auto copy_piece = [&](Pointer window, Pointer copy, Index piece) {
    const Pointer source = window + (piece / pieces_across * (h.dilation() * from.row_bytes) +
                                     piece % pieces_across * (w.dilation() * from.pixel_bytes));
    const Pointer target = copy + piece * piece_bytes;
    if (piece_bytes >= kTileRowBytes) return EmitCopy(v, source, stored, piece_bytes, target, DType::kUInt8);
    v.Store(target, v.Load(source, stored, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(piece_bytes)))));
  };
  v.For(plan_.block_rows, [&](Index row) {
    v.For(plan_.block_columns, [&](Index column) {
      const Pointer window =
          from.start + (row * (h.stride() * from.row_bytes) + column * (w.stride() * from.pixel_bytes));
      const Pointer copy = to + (row * plan_.block_columns + column) * plan_.pixel_bytes;
      if (pieces > kMostUnrolledPieces) return v.For(pieces, [&](Index piece) { copy_piece(window, copy, piece); });
      for (int64_t piece = 0; piece < pieces; ++piece) copy_piece(window, copy, piece);
    });
  });
}

}  // namespace hone::amx
