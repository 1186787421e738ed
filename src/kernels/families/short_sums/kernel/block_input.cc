#include "src/kernels/families/short_sums/kernel/block_input.h"

#include "src/kernels/parts/packed_layout.h"
#include "src/kernels/parts/staging.h"

namespace hone::short_sums {
namespace {

// Gathering copies whole vectors, so it reads past a segment and writes past a row.
int64_t GatheredRowBytes(const ShortSumsPlan& plan) { return RoundUp(plan.depth, kAlignment) + kAlignment; }

Index ColumnsOfBlock(VectorBuilder& v, const KernelSpec& spec, const MatrixBlocks& blocks, const UnitPosition& unit) {
  if (!blocks.are_stretches()) return v.At(blocks.columns());
  const Blocking& fixed = spec.plan_as<ShortSumsPlan>().blocks;
  return spec.has_open_images() || !fixed.overlaps() ? unit.items : Min(fixed.total - unit.pixel_start, fixed.size);
}

}  // namespace

Size BlockInput::PaddedBytes(const KernelSpec& spec) {
  if (spec.plan_as<ShortSumsPlan>().one_row) return 0;
  const MatrixBlocks blocks(spec);
  const Task& task = spec.task();
  return InputsFor(task.height(), blocks.rows()) * blocks.input_columns() * task.input_channels() + kAlignment;
}

int64_t BlockInput::GatheredBytes(const ShortSumsPlan& plan) {
  return plan.segments == 1 ? 0 : plan.schedule.tile_pixels() * GatheredRowBytes(plan);
}

BlockInput::BlockInput(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments,
                       const MatrixBlocks& blocks, const UnitPosition& unit, Pointer padded, Pointer gathered)
    : v_(v),
      spec_(spec),
      task_(spec.task()),
      plan_(spec.plan_as<ShortSumsPlan>()),
      arguments_(arguments),
      blocks_(blocks),
      unit_(unit),
      padded_(padded),
      gathered_(gathered),
      rows_(blocks.are_stretches() ? 1 : unit.items),
      columns_(ColumnsOfBlock(v, spec, blocks, unit)),
      pixels_(rows_ * columns_),
      padded_row_bytes_(v.At(blocks.input_columns() * task_.input_channels())) {}

DType BlockInput::dtype() const { return plan_.one_row ? ToDType(task_.input_type()) : plan_.dot.operand(); }

void BlockInput::CopyWithPadding() {
  if (plan_.one_row) return;
  const bool is_stretch = blocks_.are_stretches();
  StagePaddedRows(v_, spec_, arguments_.operands[kConvInput], unit_.image, is_stretch ? 0 : unit_.pixel_start,
                  {.start = padded_,
                   .dtype = dtype(),
                   .rows = InputsUnder(task_.height(), rows_),
                   .columns = v_.At(blocks_.input_columns()),
                   .padding = HONE_HEADER_FIELD(arguments_, operand_padding),
                   .first_output_column = is_stretch ? unit_.pixel_start : 0});
}

// The pieces are spread evenly over the pixels, and a prime apart over the channels.
Vecs BlockInput::Sample(Index group) {
  constexpr int64_t kPrime = 7;
  const Index padded_pieces = InputsUnder(task_.height(), rows_) * padded_row_bytes_ / kSamplePieceBytes;
  Vecs sample;
  for (int64_t i = 0; i < kSamplePieces; ++i) {
    const Pointer piece =
        plan_.one_row
            ? Window(group, pixels_ * i / kSamplePieces) +
                  i * kPrime % (plan_.depth / kSamplePieceBytes) * kSamplePieceBytes
            : padded_ + Min(padded_pieces * i / kSamplePieces + i * kPrime, padded_pieces - 1) * kSamplePieceBytes;
    sample.push_back(v_.ToOperand(v_.Load(piece, dtype(), kSamplePieceBytes), plan_.dot.operand()));
  }
  return sample;
}

Pointer BlockInput::Window(Index group, Index pixel) const {
  const int64_t channels = task_.input_channels();
  const Index first_channel = group * (channels / task_.groups());
  if (plan_.one_row)
    return arguments_.operands[kConvInput] + (spec_.input().Offset(unit_.pixel_start + pixel) + first_channel);
  const Index row = blocks_.rows() == 1 ? 0 : pixel / columns_;
  const Index column = pixel - row * columns_;
  return padded_ + (row * task_.height().stride() * padded_row_bytes_ + column * (task_.width().stride() * channels) +
                    first_channel);
}

void BlockInput::Gather(Pointer window, Pointer to) {
  constexpr int64_t kMostUnrolledCopies = 32;
  const int64_t length = plan_.segment_length;
  const int64_t bytes = std::min(PowerOfTwoFrom(length), plan_.dot.lanes * 4);
  const int64_t vectors = CeilDiv(length, bytes);
  // `copies` is what the loop comes to in all.
  const auto repeat = [&](int64_t count, int64_t copies, const std::function<void(Index)>& body) {
    if (copies > kMostUnrolledCopies) return v_.For(count, body);
    for (int64_t i = 0; i < count; ++i) body(i);
  };
  repeat(task_.height().kernel(), plan_.segments * vectors, [&](Index down) {
    repeat(plan_.segments_across, plan_.segments_across * vectors, [&](Index across) {
      const Pointer source = window + (down * task_.height().dilation() * padded_row_bytes_ +
                                       across * (task_.width().dilation() * task_.input_channels()));
      const Pointer target = to + (down * plan_.segments_across + across) * length;
      repeat(vectors, vectors,
             [&](Index i) { v_.Store(target + i * bytes, v_.Load(source + i * bytes, dtype(), bytes)); });
    });
  });
}

std::vector<Pointer> BlockInput::RowsOfTile(Index group, Index first) {
  const int64_t count = plan_.schedule.tile_pixels();
  const auto window = [&](Index i) { return Window(group, Min(first + i, pixels_ - 1)); };
  const auto gathered = [&](Index i) { return gathered_ + i * GatheredRowBytes(plan_); };
  if (plan_.segments > 1) v_.For(count, [&](Index i) { Gather(window(i), gathered(i)); });
  std::vector<Pointer> rows;
  for (int64_t i = 0; i < count; ++i) rows.push_back(plan_.segments > 1 ? gathered(i) : window(i));
  return rows;
}

}  // namespace hone::short_sums
