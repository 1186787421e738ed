#include "src/kernels/parts/epilogue.h"

#include <map>

#include "src/kernels/codegen/copies.h"

namespace hone {

Epilogue::Epilogue(VectorBuilder& v, const KernelSpec& spec, const PackedLayout& layout,
                   const KernelArguments& arguments, Pointer buffer)
    : v_(v),
      spec_(spec),
      task_(spec.task()),
      layout_(layout),
      arguments_(arguments),
      buffer_(buffer),
      dtype_(ToDType(task_.output_type())) {}

int64_t Epilogue::BufferBytes(const Task& task, int64_t block_pixels) {
  return task.output_layout() == Task::NCHW
             ? block_pixels * task.output_channels() * SizeOf(ToDType(task.output_type()))
             : 0;
}

Epilogue::Scale Epilogue::LoadScale(Pointer tile, int64_t vectors, int64_t vector) {
  const auto load = [&](int64_t offset) {
    return v_.Load(tile + offset, DType::kFloat32, spec_.plan().dot.sum_lanes());
  };
  Scale scale;
  if (IsByte(dtype_)) scale.push_back(load(layout_.Multiplier(vectors, vector)));
  if (spec_.sums_are_float_bits()) scale.push_back(load(layout_.Offset(vectors, vector)));
  return scale;
}

Index Epilogue::BlockStart() const {
  HONE_CHECK(block_start_.has_value());
  return block_start_.value_or(0);
}

int64_t Epilogue::TileInMemory::OffsetOf(const Share& share) const {
  if (starts.size() == 1) return share.pixel * stride + share.channel;
  return share.pixel / run_pixels * run_stride() + share.pixel % run_pixels * stride + share.channel;
}

Pointer Epilogue::TileInMemory::At(int64_t offset) const {
  return starts.size() == 1 ? starts[0] + offset * element_bytes
                            : starts[offset / run_stride()] + offset % run_stride() * element_bytes;
}

void Epilogue::StartTile(Index pixel, Index channel) {
  HONE_CHECK(!spec_.output().view.has_halo() && !spec_.residual().view.has_halo());
  StartTileOfRuns({pixel}, /*run_pixels=*/1, channel);
}

void Epilogue::StartTileOfRuns(const std::vector<Index>& first_pixels, int64_t run_pixels, Index channel) {
  HONE_CHECK(!in_tile_);
  in_tile_ = true;
  pixels_ = first_pixels;
  channel_ = channel;
  const std::optional<op::Tail>& tail = spec_.fusion().tail;
  output_ = {.stride = spec_.output().pixel_stride(),
             .element_bytes = SizeOf(tail ? tail->formula.back().dtype : dtype_),
             .run_pixels = run_pixels};
  residual_ = {.stride = spec_.residual().pixel_stride(), .run_pixels = run_pixels};
  const bool buffered = task_.output_layout() == Task::NCHW;
  for (const Index& pixel : first_pixels) {
    const Index element = spec_.output().Offset(buffered ? pixel - BlockStart() : pixel) + channel;
    output_.starts.push_back((buffered ? buffer_ : arguments_.operands[kConvOutput]) + element * output_.element_bytes);
    if (task_.residual_type() == Task::NONE) continue;
    residual_.starts.push_back(arguments_.operands[kConvResidual] + (spec_.residual().Offset(pixel) + channel));
  }
}

Vec Epilogue::Scalar(int64_t header_offset, DType dtype, int64_t lanes) {
  return v_.LoadRepeated(arguments_.operands[kConvWeights] + header_offset, dtype, 1, lanes);
}

Vec Epilogue::LoadShares(const TileInMemory& tile, DType dtype, const std::vector<Share>& shares, int64_t lanes) {
  const int64_t share_lanes = lanes / std::ssize(shares);
  const auto offset = [&](const Share& share) { return tile.OffsetOf(share); };
  bool adjacent = true;
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(shares); ++i) {
    if (shares[i].count == 0) break;
    const bool those_before_are_full = count == i * share_lanes;
    adjacent = adjacent && those_before_are_full && offset(shares[i]) == offset(shares[0]) + count;
    count += shares[i].count;
  }
  if (adjacent) return v_.LoadFirst(tile.At(offset(shares[0])), dtype, count, lanes);
  Vecs parts;
  for (const Share& share : shares) {
    parts.push_back(share.count == 0 ? parts[0]
                                     : v_.LoadFirst(tile.At(offset(share)), dtype, share.count, share_lanes));
  }
  return v_.Concat(parts);
}

Vec Epilogue::LoadResidual(const std::vector<Share>& shares, int64_t lanes) {
  return LoadShares(residual_, ToDType(task_.residual_type()), shares, lanes);
}

Vec Epilogue::LoadForEachPixel(Pointer values, const op::Tail::Input& input, const Piece& piece) {
  const int64_t share_lanes = piece.value.lanes / std::ssize(piece.shares);
  Vecs parts;
  for (const Share& share : piece.shares) {
    // An empty share's pixel may lie after the last.
    const int64_t in_tile = share.count == 0 ? 0 : share.pixel;
    const Index pixel = pixels_.size() == 1 ? pixels_[0] + in_tile
                                            : pixels_[in_tile / output_.run_pixels] + in_tile % output_.run_pixels;
    parts.push_back(
        v_.LoadRepeated(values + pixel / v_.At(input.pixels) * SizeOf(input.dtype), input.dtype, 1, share_lanes));
  }
  return v_.Concat(parts);
}

Vec Epilogue::LoadTailInput(const op::Tail& tail, size_t number, const Piece& piece) {
  const DType dtype = tail.inputs[number].dtype;
  const op::Tail::Extent extent = tail.inputs[number].extent;
  const Pointer input = arguments_.operands[kConvResidual + number];
  if (extent == op::Tail::kPerPixels) return LoadForEachPixel(input, tail.inputs[number], piece);
  if (extent == op::Tail::kScalar) return v_.LoadRepeated(input, dtype, 1, piece.value.lanes);
  TileInMemory tile = {.element_bytes = SizeOf(dtype), .run_pixels = output_.run_pixels};
  if (extent == op::Tail::kPerChannel) {
    tile.starts = {input + channel_ * SizeOf(dtype)};
  } else {
    const int64_t channels = task_.output_channels();
    tile.stride = channels;
    for (const Index& pixel : pixels_) tile.starts.push_back(input + (pixel * channels + channel_) * SizeOf(dtype));
  }
  return LoadShares(tile, dtype, piece.shares, piece.value.lanes);
}

void Epilogue::StoreThroughTail(const op::Tail& tail, const std::optional<RoundedFormula>& rounding,
                                std::span<Piece> pieces) {
  std::vector<Vecs> inputs;
  for (const Piece& piece : pieces) {
    Vec result = piece.value;
    if (IsByte(dtype_)) {
      const Vec zero_point = Scalar(offsetof(PackedHeader, output_zero_point), DType::kInt16, result.lanes);
      result = v_.Convert(v_.Add(result, v_.Convert(zero_point, DType::kInt32)), dtype_);
    }
    Vecs& own = inputs.emplace_back(Vecs{result});
    for (size_t number = 0; number < tail.inputs.size(); ++number) own.push_back(LoadTailInput(tail, number, piece));
  }
  if (rounding) {
    IntList offsets;
    for (const Piece& piece : pieces) offsets.insert(offsets.end(), piece.offsets.begin(), piece.offsets.end());
    return Store({v_.EvaluateToBytes(*rounding, inputs, v_.VectorsTogether(tail.formula)), offsets});
  }
  const Vecs results = v_.EvaluateTogether(tail.formula, inputs);
  for (size_t i = 0; i < pieces.size(); ++i) Store({results[i], pieces[i].offsets});
}

// Gives the result less its zero point. Narrowing saturates, which does the rest of the clamping.
Vec Epilogue::Requantize(Vec sums, const Scale& scale) {
  const int64_t lanes = sums.lanes;
  const bool clamps_now = spec_.fusion().tail || (task_.residual_type() != Task::NONE && !v_.MultipliesWordPairs());
  Vec scaled = spec_.sums_are_float_bits() ? v_.FusedMultiplyAdd(v_.Bitcast(sums, DType::kFloat32), scale[0], scale[1])
                                           : v_.Mul(v_.Convert(sums, DType::kFloat32), scale[0]);
  if (clamps_now) scaled = v_.Max(scaled, Scalar(offsetof(PackedHeader, low), DType::kFloat32, lanes));
  if (clamps_now || spec_.values().may_overflow)
    scaled = v_.Min(scaled, Scalar(offsetof(PackedHeader, high), DType::kFloat32, lanes));
  return v_.RoundToInt(scaled);
}

Vec Epilogue::AddResidualByLanes(Vec own, Vec residual) {
  const auto integer = [&](int64_t offset) { return Scalar(offset, DType::kInt32, own.lanes); };
  const Vec other = v_.Convert(residual, DType::kInt32);
  const Vec sum = v_.Add(v_.Mul(own, integer(offsetof(PackedHeader, own_multiplier))),
                         v_.Add(v_.Mul(other, integer(offsetof(PackedHeader, residual_multiplier))),
                                integer(offsetof(PackedHeader, add_offset))));
  return v_.ShiftRight(sum, integer(offsetof(PackedHeader, add_shift)));
}

// The same sum for two vectors at once, without x86's slow 32-bit multiply. Both are clamped as one vector of words.
// Each lane then holds the pair (own, residual), and each multiplier is split into a high and a low part:
//
//   own * m + residual * n  =  dot((own, residual) << 7, (m >> 7, n >> 7))  +  dot((own, residual), (m & 127, n & 127))
void Epilogue::AddResidualsByWords(const Addend& first, const Addend& second) {
  const std::array<Vec*, 2> results = {&pieces_[first.piece].value, &pieces_[second.piece].value};
  const int64_t lanes = results[0]->lanes;
  const auto words = [&](int64_t offset) { return v_.Bitcast(Scalar(offset, DType::kInt32, lanes), DType::kInt16); };
  Vec own = v_.PackWords(*results[0], *results[1]);
  own = v_.Min(v_.Max(own, words(offsetof(PackedHeader, low_word))), words(offsetof(PackedHeader, high_word)));
  const Vec other = v_.WidenInPackedOrder(LoadResidual(first.shares, lanes), LoadResidual(second.shares, lanes));

  const Multiply& dot = spec_.isa().int16_multiply();
  for (int64_t half = 0; half < (results[0] == results[1] ? 1 : 2); ++half) {
    const Vec bytes = v_.ZipWithinBlocks(v_.Bitcast(own, DType::kUInt8), v_.Bitcast(other, DType::kUInt8), 2, half);
    const Vec pairs = v_.Bitcast(bytes, DType::kInt16);
    const Vec raised = v_.Mul(pairs, v_.Splat(DType::kInt16, 1 << kLowMultiplierBits, pairs.lanes));
    Vec sum = Scalar(offsetof(PackedHeader, add_offset), DType::kInt32, lanes);
    sum = v_.MultiplyAccumulate(dot, sum, pairs, words(offsetof(PackedHeader, low_multipliers)));
    sum = v_.MultiplyAccumulate(dot, sum, raised, words(offsetof(PackedHeader, high_multipliers)));
    *results[half] = v_.ShiftRight(sum, Scalar(offsetof(PackedHeader, add_shift), DType::kInt32, lanes));
  }
}

void Epilogue::Add(Vec sums, const Scale& scale, const std::vector<Share>& shares) {
  HONE_CHECK(in_tile_);
  const bool adds = task_.residual_type() != Task::NONE;
  if (IsByte(dtype_)) sums = Requantize(sums, scale);
  if (adds && !v_.MultipliesWordPairs()) sums = AddResidualByLanes(sums, LoadResidual(shares, sums.lanes));
  if (IsFloat(dtype_) && spec_.values().clamps) {
    sums = v_.Max(Scalar(offsetof(PackedHeader, low), dtype_, sums.lanes), sums);
    sums = v_.Min(Scalar(offsetof(PackedHeader, high), dtype_, sums.lanes), sums);
  }
  Piece& piece = pieces_.emplace_back(Piece{.value = sums, .shares = shares});
  for (const Share& share : shares) {
    for (int64_t lane = 0; lane < sums.lanes / std::ssize(shares); ++lane)
      piece.offsets.push_back(lane < share.count ? output_.OffsetOf(share) + lane : -1);
  }
  if (!adds || !v_.MultipliesWordPairs()) return;
  const Addend addend = {pieces_.size() - 1, shares};
  if (const std::optional<Addend> before = std::exchange(unpaired_, std::nullopt)) {
    AddResidualsByWords(*before, addend);
  } else {
    unpaired_ = addend;
  }
}

void Epilogue::AddGrid(const Vecs& sums, const std::vector<Scale>& scales, int64_t channels,
                       int64_t lanes_per_channel) {
  const int64_t columns = std::ssize(scales);
  const int64_t share_lanes = sums[0].lanes / lanes_per_channel;
  const auto alternate_lanes = [&](Vec a, Vec b, int64_t first) {
    IntList picks = Iota(a.lanes);
    for (int64_t& pick : picks) pick = 2 * pick + first;
    return v_.Shuffle(a, b, picks);
  };
  for (int64_t first = 0; first < std::ssize(sums); first += lanes_per_channel) {
    Vecs parts;
    std::vector<Scale> part_scales;
    std::vector<Share> shares;
    for (int64_t wanted = first; wanted < first + lanes_per_channel; ++wanted) {
      const int64_t i = std::min(wanted, std::ssize(sums) - 1);
      const int64_t channel = i % columns * share_lanes;
      parts.push_back(sums[i]);
      part_scales.push_back(scales[i % columns]);
      shares.push_back({i / columns, channel, i == wanted ? std::min(share_lanes, channels - channel) : 0});
    }
    // Each round adds neighbouring lanes, which makes one vector of two.
    for (int64_t count = lanes_per_channel / 2; count > 0; count /= 2) {
      for (int64_t i = 0; i < count; ++i) {
        parts[i] = v_.Add(alternate_lanes(parts[2 * i], parts[2 * i + 1], 0),
                          alternate_lanes(parts[2 * i], parts[2 * i + 1], 1));
        for (size_t k = 0; k < scales[0].size(); ++k)
          part_scales[i][k] = alternate_lanes(part_scales[2 * i][k], part_scales[2 * i + 1][k], 0);
      }
    }
    Add(parts[0], part_scales[0], shares);
  }
}

// Up to four vectors narrow to one.
Epilogue::Piece Epilogue::Narrow(std::span<const Piece> pieces) {
  const Pointer header = arguments_.operands[kConvWeights];
  VectorBuilder::Narrowing narrowing = {.dtype = dtype_};
  if (spec_.values().output_zero_point)
    narrowing.zero_point = header + int64_t{offsetof(PackedHeader, output_zero_point)};
  if (spec_.values().clamps) narrowing.bounds = header + int64_t{offsetof(PackedHeader, output_bounds)};
  Vecs values;
  IntList offsets;
  for (const Piece& piece : pieces) {
    values.push_back(piece.value);
    offsets.insert(offsets.end(), piece.offsets.begin(), piece.offsets.end());
  }
  const Vec bytes = v_.Narrow(values, narrowing);
  return {spec_.values().table ? v_.LookUp(header + PackedLayout::kTable, bytes) : bytes, offsets};
}

// One shuffle puts the lanes in the output's order, and each run of adjacent elements is then one store.
void Epilogue::Store(const Piece& piece) {
  std::map<int64_t, int64_t> lane_at;
  for (int64_t lane = 0; lane < std::ssize(piece.offsets); ++lane) {
    if (piece.offsets[lane] >= 0) lane_at[piece.offsets[lane]] = lane;
  }
  IntList order;
  for (const auto& [offset, lane] : lane_at) order.push_back(lane);
  const bool full = std::ssize(order) == piece.value.lanes;
  const Vec sorted = full ? v_.Shuffle(piece.value, order) : piece.value;
  IntList run;
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    run.push_back(full ? i : order[i]);
    const int64_t end = piece.offsets[order[i]] + 1;
    if (lane_at.contains(end)) continue;
    v_.Store(output_.At(end - std::ssize(run)), v_.Shuffle(sorted, run));
    run.clear();
  }
}

void Epilogue::FinishTile() {
  HONE_CHECK(in_tile_);
  in_tile_ = false;
  if (const std::optional<Addend> last = std::exchange(unpaired_, std::nullopt)) AddResidualsByWords(*last, *last);
  std::ranges::sort(pieces_, {}, [](const Piece& piece) { return piece.offsets[0]; });
  if (const std::optional<op::Tail>& tail = spec_.fusion().tail) {
    const std::optional<RoundedFormula> rounding = SplitRounding(tail->formula);
    const auto together = static_cast<size_t>(rounding ? 4 : v_.VectorsTogether(tail->formula));
    for (size_t i = 0; i < pieces_.size(); i += together)
      StoreThroughTail(*tail, rounding, std::span(pieces_).subspan(i, std::min(together, pieces_.size() - i)));
  } else if (IsByte(dtype_)) {
    for (size_t i = 0; i < pieces_.size(); i += 4)
      Store(Narrow(std::span(pieces_).subspan(i, std::min<size_t>(4, pieces_.size() - i))));
  } else {
    for (const Piece& piece : pieces_) Store(piece);
  }
  pieces_.clear();
}

void Epilogue::FinishBlock(int64_t block_pixels) {
  HONE_CHECK(!in_tile_);
  if (task_.output_layout() != Task::NCHW) return;
  const int64_t channels = task_.output_channels();
  const int64_t plane = OutputHeight(task_) * OutputWidth(task_);
  const Index first = BlockStart() / plane * (plane * channels) + BlockStart() % plane;
  EmitTranspose(v_, {buffer_, dtype_, channels}, block_pixels, channels,
                {arguments_.operands[kConvOutput] + first * SizeOf(dtype_), dtype_, plane});
}

}  // namespace hone
