#include "src/kernels/families/short_sums/kernel/staged_tile.h"

namespace hone::short_sums {
namespace {

// A cell has one turn's energies, for both lanes of four pixels.
constexpr int64_t kCellPixels = 4;
constexpr int64_t kCellWords = 2 * kCellPixels;
constexpr int64_t kCellBytes = 2 * kCellWords;

}  // namespace

TileLayout::TileLayout(const ShortSumsPlan& plan) {
  const int64_t pixels = plan.schedule.tile_pixels();
  turn_bytes = pixels * kTurnInputs;
  row_bytes = RoundUp(plan.depth, plan.dot.lanes * 4);
  energies = pixels * row_bytes;
  listed_count = energies + RoundUp(EnergyTableBytes(plan), 4);
  input_sums = listed_count + 4;
  often_bytes = RoundUp(input_sums + 4 * pixels, kAlignment);
  listed_steps = pixels * row_bytes;
  seldom_bytes = RoundUp(listed_steps + row_bytes / plan.dot.depth * 4, kAlignment);
  cell_row_bytes = row_bytes / kTurnInputs * kCellBytes;
  working_bytes = CeilDiv(pixels, kCellPixels) * cell_row_bytes;
}

TileStager::TileStager(VectorBuilder& v, const KernelSpec& spec, const Split& split, Pointer working_room)
    : v_(v),
      spec_(spec),
      plan_(spec.plan_as<ShortSumsPlan>()),
      layout_(plan_),
      split_(split),
      cells_(working_room),
      chunk_bytes_(plan_.dot.lanes * 4),
      base_(Bytes(split.base)),
      centre_(Bytes(split.centre)) {}

void TileStager::Stage(const std::vector<Pointer>& rows, DType stored, const StagedTile& tile) {
  HONE_CHECK(std::ssize(rows) == plan_.schedule.tile_pixels());
  rows_ = rows;
  stored_ = stored;
  tile_ = tile;
  if (!TakesWholeBytes(spec_)) v_.StoreIndex(tile_.often + layout_.listed_count, DType::kInt32, 0);
  ForChunks([&](Index chunk, int64_t count) { SplitChunk(chunk, count); });
  const int64_t span_turns = plan_.turns_in_span();
  v_.For(plan_.turns() / span_turns, [&](Index span) { MeasureSpan(span, span_turns); });
  if (const int64_t rest = plan_.turns() % span_turns; rest > 0) MeasureSpan(plan_.turns() / span_turns, rest);
  if (ZeroPointsLeft(spec_) != ValueClass::kNone) SumInputs();
  if (TakesWholeBytes(spec_)) return;
  v_.If(IsWidened(plan_, v_.LoadIndex(tile_.often + layout_.listed_count, DType::kInt32)),
        [&] { ForChunks([&](Index chunk, int64_t count) { WidenChunk(chunk, count); }); });
}

void TileStager::ForChunks(const std::function<void(Index chunk, int64_t count)>& body) {
  v_.For(plan_.depth / chunk_bytes_, [&](Index chunk) { body(chunk, chunk_bytes_); });
  if (const int64_t rest = plan_.depth % chunk_bytes_; rest > 0) body(plan_.depth / chunk_bytes_, rest);
}

void TileStager::StoreInTurns(int64_t pixel, Index chunk, Vec bytes) {
  const int64_t turns = chunk_bytes_ / kTurnInputs;
  for (int64_t turn = 0; turn < turns; ++turn) {
    v_.Store(tile_.often + ((chunk * turns + turn) * layout_.turn_bytes + pixel * kTurnInputs),
             v_.Slice(bytes, turn * kTurnInputs, kTurnInputs));
  }
}

void TileStager::StoreInRow(int64_t pixel, Index chunk, Vec bytes) {
  v_.Store(tile_.seldom + (chunk * chunk_bytes_ + pixel * layout_.row_bytes), bytes);
}

void TileStager::WidenChunk(Index chunk, int64_t count) {
  const auto words = [&](Index value) { return v_.SplatIndex(value, DType::kUInt16, chunk_bytes_ / 2); };
  const auto centred = [&](Vec x) { return v_.Bitcast(v_.Sub(x, words(split_.base + split_.centre)), DType::kUInt8); };
  for (int64_t pixel = 0; pixel < std::ssize(rows_); ++pixel) {
    const Vec pairs = v_.Bitcast(LoadChunk(pixel, chunk, count, Bytes(0)), DType::kUInt16);
    StoreInTurns(pixel, chunk, centred(v_.Apply(Opcode::kBitAnd, pairs, words(UINT8_MAX))));
    StoreInRow(pixel, chunk, centred(v_.Apply(Opcode::kShiftRight, pairs, words(8))));
  }
}

Vec TileStager::LoadChunk(int64_t pixel, Index chunk, int64_t count, Vec filling) {
  const Vec loaded = v_.LoadFirst(rows_[pixel] + chunk * chunk_bytes_, stored_, count, chunk_bytes_);
  return v_.KeepFirst(v_.ToOperand(loaded, plan_.dot.operand()), count, filling);
}

// Places after the depth meet weights of 0. They get the centre, which has neither energy nor a high part.
void TileStager::SplitChunk(Index chunk, int64_t count) {
  const bool whole_bytes = TakesWholeBytes(spec_);
  Vecs energies;
  Vec largest;
  for (int64_t pixel = 0; pixel < std::ssize(rows_); ++pixel) {
    Vec low = LoadChunk(pixel, chunk, count, v_.Add(base_, centre_));
    if (!whole_bytes) {
      const Vec moved = v_.Sub(low, base_);
      largest = pixel == 0 ? moved : v_.Max(largest, moved);
      low = v_.Apply(Opcode::kBitAnd, moved, Bytes(kLowValues - 1));
    }
    StoreInTurns(pixel, chunk, low);
    energies.push_back(EnergiesOfSteps(low));
  }
  StoreCells(chunk, energies);
  if (whole_bytes) return;

  const Vec top_bits = v_.Bitcast(v_.Apply(Opcode::kBitAnd, largest, Bytes(kLowValues)), DType::kInt32);
  const Vec has_none = v_.Apply(Opcode::kEqual, top_bits, v_.Splat(DType::kInt32, 0, top_bits.lanes));
  const Index steps_with_any = ((int64_t{1} << has_none.lanes) - 1) - v_.BitsOfLanes(has_none);
  v_.If(Less(0, steps_with_any), [&] { StoreHighParts(chunk, count, steps_with_any); });
}

// `steps_with_any` has a bit for each step of the chunk.
void TileStager::StoreHighParts(Index chunk, int64_t count, Index steps_with_any) {
  // high + 1 = (x - base + 128) >> 7 = average(x, 127 - base) >> 6. With a base of 0, that less 1 is stored.
  const Vec raise = Bytes((kLowValues - 1) - split_.base);
  const Vec lower = Bytes(Select(split_.raises_high_parts(), 0, 1));
  for (int64_t pixel = 0; pixel < std::ssize(rows_); ++pixel) {
    const Vec average = v_.Average(LoadChunk(pixel, chunk, count, v_.Add(base_, centre_)), raise);
    StoreInRow(pixel, chunk, v_.Sub(v_.Apply(Opcode::kShiftRight, average, Bytes(6)), lower));
  }

  // Each step is written at the end of the list, which then grows only if the step belongs. That takes no branch.
  const int64_t steps = chunk_bytes_ / plan_.dot.depth;
  Index listed = v_.LoadIndex(tile_.often + layout_.listed_count, DType::kInt32);
  for (int64_t step = 0; step < CeilDiv(count, plan_.dot.depth); ++step) {
    v_.StoreIndex(tile_.seldom + (listed * 4 + layout_.listed_steps), DType::kInt32, chunk * steps + step);
    listed = listed + steps_with_any / (int64_t{1} << step) % 2;
  }
  v_.StoreIndex(tile_.often + layout_.listed_count, DType::kInt32, listed);
}

// Two words for each four inputs: the energies that those add to the first lane, and to the second.
Vec TileStager::EnergiesOfSteps(Vec low) {
  const auto as = [&](DType dtype, Vec value) { return v_.Bitcast(value, dtype); };
  if (!TakesWholeBytes(spec_)) {
    const Vec distance = v_.Magnitude(as(DType::kInt8, v_.Sub(low, centre_)));
    return as(DType::kUInt16, v_.ShortProducts(distance, as(DType::kInt8, distance)));
  }
  const Vec zeros = v_.Splat(DType::kUInt8, 0, chunk_bytes_);
  const Vec halved = v_.Average(as(DType::kUInt8, v_.Sub(v_.Max(low, centre_), v_.Min(low, centre_))), zeros);
  const Vec no_words = as(DType::kUInt16, zeros);
  if (plan_.dot.multiply.kind == Multiply::kPmaddubsw) {
    // Half a distance may be 128, which int8 holds only with a minus.
    return v_.Sub(no_words, as(DType::kUInt16, v_.ShortProducts(halved, as(DType::kInt8, v_.Sub(zeros, halved)))));
  }
  // On Arm, neighbouring inputs go to different lanes.
  Vec energies = no_words;
  for (const int64_t first : {0, 2}) {
    IntList picks;
    for (int64_t four = 0; four < chunk_bytes_; four += 4) picks.insert(picks.end(), {four + first, four + first + 1});
    const Vec words = v_.Convert(v_.Shuffle(halved, picks), DType::kUInt16);
    energies = v_.Add(energies, v_.Mul(words, words));
  }
  return energies;
}

// Within each 16 bytes, two rounds of zips add up a turn's four pairs of words, for four pixels at once:
//
//   a0 a1 a2 a3
//   b0 b1 b2 b3   ->   a0+a2  b0+b2  a1+a3  b1+b3
//   c0 c1 c2 c3   ->   c0+c2  d0+d2  c1+c3  d1+d3   ->   a  b  c  d
//   d0 d1 d2 d3
void TileStager::StoreCells(Index chunk, Vecs energies) {
  const auto join = [&](Vec a, Vec b, int64_t unit) {
    const auto zipped = [&](int64_t half) {
      const Vec bytes = v_.ZipWithinBlocks(v_.Bitcast(a, DType::kUInt8), v_.Bitcast(b, DType::kUInt8), unit, half);
      return v_.Bitcast(bytes, DType::kUInt16);
    };
    return v_.AddSaturating(zipped(0), zipped(1));
  };
  const int64_t pixels = std::ssize(energies);
  energies.resize(RoundUp(pixels, 2), energies.back());
  for (int64_t first = 0; first < pixels; first += kCellPixels) {
    const Vec upper = join(energies[first], energies[first + 1], 4);
    const Vec lower = first + 2 < pixels ? join(energies[first + 2], energies[first + 3], 4) : upper;
    v_.Store(cells_ + (chunk * chunk_bytes_ + first / kCellPixels * layout_.cell_row_bytes), join(upper, lower, 8));
  }
}

void TileStager::MeasureSpan(Index span, int64_t turns) {
  // For each four pixels, the cells of the runs of the current level.
  std::vector<Vecs> runs(CeilDiv(std::ssize(rows_), kCellPixels));
  for (int64_t four = 0; four < std::ssize(runs); ++four) {
    const Pointer cells = cells_ + (span * (plan_.turns_in_span() * kCellBytes) + four * layout_.cell_row_bytes);
    for (int64_t turn = 0; turn < turns; ++turn)
      runs[four].push_back(v_.Load(cells + turn * kCellBytes, DType::kUInt16, kCellWords));
  }
  for (int64_t level = 0; level < plan_.levels(); ++level) {
    Vec largest;
    for (Vecs& cells : runs) {
      Vecs longer;
      for (size_t i = 0; i < cells.size(); ++i) {
        largest = largest.value == nullptr ? cells[i] : v_.Max(largest, cells[i]);
        if (i % 2 == 0) longer.push_back(i + 1 < cells.size() ? v_.AddSaturating(cells[i], cells[i + 1]) : cells[i]);
      }
      cells = longer;
    }
    v_.Store(tile_.often + (EnergyOffset(plan_, span, level) + layout_.energies), v_.Fold(Opcode::kMax, largest));
  }
}

// For weights with a zero point z: sum(x * (w - z)) = sum(x * w) - z * sum(x).
void TileStager::SumInputs() {
  const Dot& dot = plan_.dot;
  const Vec ones = v_.Splat(DType::kInt8, 1, dot.elements());
  const auto add_chunk = [&](Index chunk, int64_t count, Vecs sums) {
    for (int64_t pixel = 0; pixel < std::ssize(rows_); ++pixel) {
      const Vec x = LoadChunk(pixel, chunk, count, Bytes(0));
      for (int64_t first = 0; first < chunk_bytes_; first += dot.elements())
        sums[pixel] = v_.MultiplyAccumulate(dot.multiply, sums[pixel], v_.Slice(x, first, dot.elements()), ones);
    }
    return sums;
  };
  Vecs sums = v_.ForCarrying(0, plan_.depth / chunk_bytes_, Vecs(rows_.size(), v_.Splat(DType::kInt32, 0, dot.lanes)),
                             [&](Index chunk, const Vecs& so_far) { return add_chunk(chunk, chunk_bytes_, so_far); });
  if (const int64_t rest = plan_.depth % chunk_bytes_; rest > 0)
    sums = add_chunk(plan_.depth / chunk_bytes_, rest, sums);
  for (int64_t pixel = 0; pixel < std::ssize(sums); ++pixel)
    v_.Store(tile_.often + (layout_.input_sums + pixel * 4), v_.Fold(Opcode::kAdd, sums[pixel]));
}

}  // namespace hone::short_sums
