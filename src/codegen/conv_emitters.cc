#include "src/codegen/conv_emitters.h"

#include "src/codegen/copies.h"
#include "src/codegen/packing.h"

namespace hone {

UnitPosition LocateUnit(Index unit, int64_t images, const Blocking& pixel_blocks, int64_t channel_blocks,
                        bool channels_outer) {
  const int64_t all_blocks = images * pixel_blocks.count;
  const Index block = channels_outer ? unit % all_blocks : unit / channel_blocks;
  const Index start = (images == 1 && pixel_blocks.count > 1 ? block : block % pixel_blocks.count) * pixel_blocks.size;
  const bool overlaps = pixel_blocks.total % pixel_blocks.size != 0;
  return {.image = images == 1 ? 0 : block / pixel_blocks.count,
          .pixel_start = overlaps ? Min(start, pixel_blocks.total - pixel_blocks.size) : start,
          .channel_block = channels_outer ? unit / all_blocks : unit % channel_blocks};
}

void StageInputRow(VectorBuilder& v, const Task& task, Pointer input, Index image, Index row, int64_t columns,
                   Pointer to, DType dtype, int64_t repeat) {
  const DType stored = ToDType(task.input_type());
  const int64_t channels = task.input_channels();
  const int64_t width = task.width().size();
  const int64_t plane = task.height().size() * width;
  const Pointer start = input + image * (plane * channels * SizeOf(stored));
  if (task.input_layout() == Task::NHWC) {
    const Pointer from = start + row * (width * channels * SizeOf(stored));
    return EmitTranspose(v, {from, stored, 0}, repeat, columns * channels, {to, dtype, repeat});
  }
  const Pointer from = start + row * (width * SizeOf(stored));
  if (repeat == 1) return EmitTranspose(v, {from, stored, plane}, channels, columns, {to, dtype, channels});
  v.For(channels, [&](Index c) {
    EmitTranspose(v, {from + c * (plane * SizeOf(stored)), stored, 0}, repeat, columns,
                  {to + c * (repeat * SizeOf(dtype)), dtype, channels * repeat});
  });
}

Tail::Tail(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments, Pointer buffer)
    : v_(v), spec_(spec), arguments_(arguments), buffer_(buffer), dtype_(ToDType(spec.task.output_type())) {}

int64_t Tail::BufferBytes(const Task& task, int64_t block_pixels) {
  return task.output_layout() == Task::NCHW
             ? block_pixels * task.output_channels() * SizeOf(ToDType(task.output_type()))
             : 0;
}

void Tail::StartTile(Index pixel, Index channel) {
  const bool buffered = spec_.task.output_layout() == Task::NCHW;
  const Index element = (buffered ? pixel - block_start_ : pixel) * spec_.output_stride + channel;
  tile_output_ = (buffered ? buffer_ : arguments_.operands[kConvOutput]) + element * SizeOf(dtype_);
  if (spec_.task.residual_type() == Task::NONE) return;
  tile_residual_ = arguments_.operands[kConvResidual] + (pixel * spec_.task.output_channels() + channel);
}

Vec Tail::Scalar(int64_t header_offset, DType dtype, int64_t lanes) {
  return v_.LoadRepeated(arguments_.operands[kConvWeights] + header_offset, dtype, 1, lanes);
}

// Gives the result less its zero point. Narrowing saturates, which does the rest of the clamping.
Vec Tail::Requantize(Vec sums, Vec multipliers, Pointer residual, int64_t count) {
  const int64_t lanes = sums.lanes;
  const auto integer = [&](int64_t offset) { return Scalar(offset, DType::kInt32, lanes); };
  const bool adds = spec_.task.residual_type() != Task::NONE;
  Vec scaled = spec_.shortcuts.float_bits
                   ? v_.FusedMultiplyAdd(v_.Bitcast(sums, DType::kFloat32), multipliers,
                                         v_.Mul(multipliers, v_.Splat(DType::kFloat32, -kSumOffset, lanes)))
                   : v_.Mul(v_.Convert(sums, DType::kFloat32), multipliers);
  if (adds) scaled = v_.Max(scaled, Scalar(offsetof(PackedHeader, low), DType::kFloat32, lanes));
  if (adds || spec_.shortcuts.guard_overflow)
    scaled = v_.Min(scaled, Scalar(offsetof(PackedHeader, high), DType::kFloat32, lanes));
  const Vec rounded = v_.RoundToInt(scaled);
  if (!adds) return rounded;
  const Vec other =
      v_.Convert(v_.LoadFirst(residual, ToDType(spec_.task.residual_type()), count, lanes), DType::kInt32);
  const Vec sum = v_.Add(v_.Mul(rounded, integer(offsetof(PackedHeader, own_multiplier))),
                         v_.Add(v_.Mul(other, integer(offsetof(PackedHeader, residual_multiplier))),
                                integer(offsetof(PackedHeader, add_offset))));
  return v_.Apply(StepOp::kShiftRight, sum, integer(offsetof(PackedHeader, add_shift)));
}

void Tail::Add(Vec sums, const Vec& multipliers, int64_t pixel, int64_t channel, int64_t count) {
  if (IsByte(dtype_))
    sums = Requantize(sums, multipliers, tile_residual_ + (pixel * spec_.task.output_channels() + channel), count);
  if (IsFloat(dtype_) && spec_.shortcuts.clamp) {
    sums = v_.Max(Scalar(offsetof(PackedHeader, low), dtype_, sums.lanes), sums);
    sums = v_.Min(Scalar(offsetof(PackedHeader, high), dtype_, sums.lanes), sums);
  }
  pieces_.push_back({sums, pixel * spec_.output_stride + channel, count});
}

// Four vectors narrow to one, and each run of adjacent bytes in it is one store.
void Tail::StoreBytes(std::span<const Piece> pieces) {
  const Pointer header = arguments_.operands[kConvWeights];
  VectorBuilder::Narrowing narrowing = {.dtype = dtype_};
  if (spec_.shortcuts.zero_point) narrowing.zero_point = header + int64_t{offsetof(PackedHeader, output_zero_point)};
  if (spec_.shortcuts.clamp) narrowing.bounds = header + int64_t{offsetof(PackedHeader, output_bounds)};
  Vecs values;
  for (const Piece& piece : pieces) values.push_back(piece.value);
  const Vec bytes = v_.Narrow(values, narrowing);

  Shape run;
  for (int64_t i = 0; i < std::ssize(pieces); ++i) {
    for (int64_t lane = 0; lane < pieces[i].count; ++lane) run.push_back(i * values[0].lanes + lane);
    const int64_t end = pieces[i].offset + pieces[i].count;
    if (i + 1 < std::ssize(pieces) && pieces[i + 1].offset == end) continue;
    v_.Store(tile_output_ + (end - std::ssize(run)), v_.Shuffle(bytes, run));
    run.clear();
  }
}

void Tail::FinishTile() {
  std::ranges::sort(pieces_, {}, &Piece::offset);
  for (size_t i = 0; i < pieces_.size(); ++i) {
    if (!IsByte(dtype_)) {
      v_.Store(tile_output_ + pieces_[i].offset * SizeOf(dtype_), v_.Resize(pieces_[i].value, pieces_[i].count));
    } else if (i % 4 == 0) {
      StoreBytes(std::span(pieces_).subspan(i, std::min<size_t>(4, pieces_.size() - i)));
    }
  }
  pieces_.clear();
}

void Tail::FinishBlock(int64_t block_pixels) {
  if (spec_.task.output_layout() != Task::NCHW) return;
  const int64_t channels = spec_.task.output_channels();
  const int64_t plane = OutputHeight(spec_.task) * OutputWidth(spec_.task);
  const Index first = block_start_ / plane * (plane * channels) + block_start_ % plane;
  EmitTranspose(v_, {buffer_, dtype_, channels}, block_pixels, channels,
                {arguments_.operands[kConvOutput] + first * SizeOf(dtype_), dtype_, plane});
}

}  // namespace hone
