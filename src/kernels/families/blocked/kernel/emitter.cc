// Dense layers with blocked weights.
//
//   for each unit (a block of rows by a block of channel tiles):
//     stage the rows
//     for each channel tile:
//       totals = bias
//       in registers:  for each tile of rows, for each block:  totals += scale * sum(input * unpack(word))
//       or staged:     for each stretch of blocks: turn it into float32; for each tile of rows: totals += products
//       or on AMX:     unpack the weights; for each tile of rows, for each block: as in tile_sums.h
//       clamp and store the totals

#include "src/kernels/codegen/copies.h"
#include "src/kernels/families/blocked/kernel/packing.h"
#include "src/kernels/families/blocked/kernel/staged_rows.h"
#include "src/kernels/families/blocked/kernel/tile_sums.h"
#include "src/kernels/parts/register_tile.h"
#include "src/kernels/parts/units.h"

namespace hone::blocked {
namespace {

// In bytes. It is a page, at whose end the core's own prefetcher stops.
constexpr int64_t kAheadOfOneRow = 4096;

struct BlockedScratch {
  ScratchLayout layout;
  StagedRows rows;
  int64_t totals;
  int64_t panels;
  TileSums tiles;

  BlockedScratch(const KernelSpec& spec, const BlockedPlan& plan)
      : rows(spec, layout),
        totals(layout.Reserve(plan.rows.size * plan.tile_channels * 4)),
        panels(layout.Reserve(plan.staged_blocks * plan.padded_block() * plan.tile_channels * 4)),
        tiles(spec, rows, layout) {}
};

OpenUnits OpenUnitsOf(const KernelSpec& spec) {
  const auto& plan = spec.plan_as<BlockedPlan>();
  return {1, OpenBlocking::Within(spec.images().output_pixels(), plan.rows.size, plan.row_granule()),
          plan.channel_blocks};
}

class BlockedEmitter {
 public:
  BlockedEmitter(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments)
      : v_(v),
        spec_(spec),
        task_(spec.task()),
        plan_(spec.plan_as<BlockedPlan>()),
        lanes_(plan_.dot.lanes),
        vectors_(plan_.schedule.tile_vectors()),
        arguments_(arguments),
        layout_(spec),
        scratch_(spec, plan_) {}

  void Emit() {
    v_.For(arguments_.begin, arguments_.end, [&](Index number) {
      const UnitPosition unit = spec_.has_open_images()
                                    ? OpenUnitsOf(spec_).Locate(v_, number)
                                    : LocateUnit(number, 1, plan_.rows, plan_.channel_blocks, /*channels_outer=*/false);
      rows_ = unit.items;
      v_.If(Either(Equal(number, arguments_.begin), Equal(unit.channel_block, 0)), [&] {
        const Pointer input = arguments_.operands[kConvInput] + unit.pixel_start * (4 * task_.input_channels());
        scratch_.rows.Emit(v_, arguments_.scratch, input, rows_);
      });
      const Index first = unit.channel_block * plan_.tiles_per_block;
      v_.For(first, Min(first + plan_.tiles_per_block, plan_.tiles), [&](Index tile) {
        tile_ = arguments_.operands[kConvWeights] + layout_.TileStart(tile);
        v_.For(rows_, [&](Index row) { EmitCopy(v_, tile_, kFloat, plan_.tile_channels, Totals(row), kFloat); });
        SumChannelTile();
        const int64_t last = task_.output_channels() - (plan_.tiles - 1) * plan_.tile_channels;
        const auto store = [&](int64_t channels) {
          StoreTotals(unit.pixel_start, tile * plan_.tile_channels, channels);
        };
        v_.If(Less(tile, plan_.tiles - 1), [&] { store(plan_.tile_channels); }, [&] { store(last); });
      });
    });
  }

 private:
  Pointer Scratch(Index offset) const { return arguments_.scratch + offset; }
  Pointer Totals(Index row) const { return Scratch(row * layout_.row_bytes() + scratch_.totals); }
  Vec Number(int64_t value) { return v_.Splat(kInt, Real(value), lanes_); }

  // One entry for each channel of the tile.
  Vecs LoadRow(Pointer row, DType dtype) {
    Vecs vectors;
    for (int64_t i = 0; i < vectors_; ++i) vectors.push_back(v_.Load(row + i * lanes_ * SizeOf(dtype), dtype, lanes_));
    return vectors;
  }

  // Of the weights, or of their scales.
  Vecs LoadAndPrefetch(Pointer row, DType dtype) {
    const int64_t ahead = waits_for_memory_ ? kAheadOfOneRow : plan_.schedule.prefetch();
    for (int64_t line = 0; line < layout_.row_bytes() && ahead != 0; line += kAlignment)
      v_.Prefetch(row + (ahead + line), /*level=*/1);
    return LoadRow(row, dtype);
  }
  Vecs LoadWords(Index block, Index word) { return LoadAndPrefetch(tile_ + layout_.Word(block, word), kInt); }
  Vecs LoadScales(Index block) { return LoadAndPrefetch(tile_ + layout_.Scales(block), kFloat); }

  // With the weights' offset. Empty if the task has none.
  Vecs LoadZeroPoints(Index block) {
    Vecs zero_points = task_.weight_zero_point() ? LoadRow(tile_ + layout_.ZeroPoints(block), DType::kInt8) : Vecs();
    for (Vec& vector : zero_points) vector = v_.Add(v_.Convert(vector, kInt), Number(plan_.weight_offset()));
    return zero_points;
  }

  // The weights of one of a word's dot steps. As float32 they are less their zero point.
  Vec Unpack(Vec word, int64_t step, const Vec* zero_point) {
    const int64_t bit = step * plan_.bits;
    if (plan_.on_bytes()) {
      if (plan_.bits == 4)
        word = v_.Apply(Opcode::kBitAnd, v_.Apply(Opcode::kShiftRight, word, Number(bit)), Number(0x0F0F0F0F));
      return v_.Bitcast(word, plan_.dot.operand());
    }
    const Vec at_top = v_.Mul(word, Number(int64_t{1} << (32 - plan_.bits - bit)));
    const Vec weight = v_.Apply(Opcode::kShiftRight, at_top, Number(32 - plan_.bits));
    return v_.Convert(zero_point == nullptr ? weight : v_.Sub(weight, *zero_point), kFloat);
  }

  Vecs StartSums(Index first_row, int64_t rows, Index block, const Vecs& zero_points) {
    if (!plan_.on_bytes()) return Vecs(rows * vectors_, v_.Splat(kFloat, 0, lanes_));
    Vecs sums;
    for (int64_t row = 0; row < rows; ++row) {
      const Vec start = v_.LoadRepeated(Scratch(scratch_.rows.Start(first_row, block)) + 8 * row, kInt, 1, lanes_);
      for (int64_t i = 0; i < vectors_; ++i)
        sums.push_back(zero_points.empty() ? start : v_.Mul(start, zero_points[i]));
    }
    return sums;
  }

  // The shorter side of the register tile is held while the longer one streams past. x86 takes the unsigned operand
  // first, which here is the weights.
  void Step(const std::vector<Pointer>& inputs, const std::function<Vec(int64_t vector)>& unpack, Vecs& sums) {
    const int64_t rows = std::ssize(inputs);
    Vecs weights(vectors_);
    Vecs activations(rows);
    for (int64_t i = 0; i < rows * vectors_; ++i) {
      const int64_t row = rows > vectors_ ? i / vectors_ : i % rows;
      const int64_t vector = rows > vectors_ ? i % vectors_ : i / rows;
      if (weights[vector].value == nullptr) weights[vector] = unpack(vector);
      if (activations[row].value == nullptr)
        activations[row] = v_.LoadRepeated(inputs[row], plan_.on_bytes() ? DType::kInt8 : kFloat, plan_.dot.depth,
                                           plan_.dot.elements());
      Vec& sum = sums[row * vectors_ + vector];
      sum = v_.MultiplyAccumulate(plan_.vector_multiply(), sum, weights[vector], activations[row]);
    }
  }

  std::vector<Pointer> RowsOfInput(Index first_row, int64_t rows, Index block) const {
    const Pointer first = Scratch(scratch_.rows.Operands(first_row, block));
    std::vector<Pointer> inputs;
    for (int64_t row = 0; row < rows; ++row)
      inputs.push_back(first + (scratch_.rows.Operands(row, 0) - scratch_.rows.Operands(0, 0)));
    return inputs;
  }

  void AddBlock(Index first_row, int64_t rows, Index block) {
    const int64_t step_bytes = plan_.dot.depth * SizeOf(plan_.dot.operand());
    const Vecs zero_points = LoadZeroPoints(block);
    const std::vector<Pointer> inputs = RowsOfInput(first_row, rows, block);
    const auto add_word = [&](Index word, Vecs sums) {
      const Vecs words = LoadWords(block, word);
      const std::vector<Pointer> at_word = Advance(inputs, word * (plan_.word_steps() * step_bytes));
      for (int64_t step = 0; step < plan_.word_steps(); ++step) {
        const auto unpack = [&](int64_t i) {
          return Unpack(words[i], step, zero_points.empty() ? nullptr : &zero_points[i]);
        };
        Step(Advance(at_word, step * step_bytes), unpack, sums);
      }
      return sums;
    };
    const Vecs sums = v_.ForCarrying(0, plan_.block_words(), StartSums(first_row, rows, block, zero_points), add_word);

    const Vecs scales = LoadScales(block);
    const Pointer totals = Totals(first_row);
    for (int64_t i = 0; i < rows * vectors_; ++i) {
      Vec scale = scales[i % vectors_];
      if (plan_.on_bytes()) {
        const Pointer of_input = Scratch(scratch_.rows.Scale(first_row, block)) + 8 * (i / vectors_);
        scale = v_.Mul(scale, v_.LoadRepeated(of_input, kFloat, 1, lanes_));
      }
      const Pointer total = totals + i * lanes_ * 4;
      v_.Store(total, v_.MultiplyAccumulate(kFloatMultiply, v_.Load(total, kFloat, lanes_), v_.Convert(sums[i], kFloat),
                                            scale));
    }
  }

  // From this row on.
  void SumInRegisters(Index start) {
    v_.ForRegisterTiles(rows_ - start, plan_.schedule.tile_pixels(), [&](Index first_row, int64_t rows) {
      v_.For(plan_.blocks, [&](Index block) { AddBlock(start + first_row, rows, block); });
    });
  }

  void UnpackForTiles(Index block) {
    Vecs offsets = LoadZeroPoints(block);
    if (offsets.empty()) offsets.assign(vectors_, Number(plan_.weight_offset()));
    for (Vec& offset : offsets) offset = v_.Bitcast(v_.Mul(offset, Number(0x01010101)), DType::kUInt8);
    v_.For(plan_.block_words(), [&](Index word) {
      const Vecs words = LoadWords(block, word);
      const Index first_step = (block * plan_.block_words() + word) * plan_.word_steps();
      for (int64_t step = 0; step < plan_.word_steps(); ++step) {
        for (int64_t i = 0; i < vectors_; ++i)
          v_.Store(Scratch(scratch_.tiles.Weights(i, first_step + step)),
                   v_.Sub(Unpack(words[i], step, nullptr), offsets[i]));
      }
    });
  }

  void SumOnTiles() {
    const Index row_tiles = rows_ / kTileRows;
    v_.If(Less(0, row_tiles), [&] {
      v_.For(plan_.blocks, [&](Index block) { UnpackForTiles(block); });
      scratch_.tiles.Emit(v_, arguments_.scratch, tile_, Totals(0), row_tiles);
    });
    SumInRegisters(row_tiles * kTileRows);
  }

  void SumAsPlanned() {
    if (plan_.on_tiles() && v_.isa().has_tiles()) return SumOnTiles();
    plan_.staged_blocks == 0 ? SumInRegisters(/*start=*/0) : SumStaged();
  }

  // With open rows the plan is one for many, but a decoder's step has one, and spends its time waiting for the weights.
  void SumChannelTile() {
    if (!spec_.has_open_images()) return SumAsPlanned();
    const auto sum_one_row = [&] {
      waits_for_memory_ = true;
      v_.For(plan_.blocks, [&](Index block) { AddBlock(/*first_row=*/0, /*rows=*/1, block); });
      waits_for_memory_ = false;
    };
    v_.If(Equal(v_.At(spec_.images().output_pixels()), 1), sum_one_row, [&] { SumAsPlanned(); });
  }

  // Writes one panel of float32 weights for each input of the block.
  void StageWeights(Index block, Pointer panels) {
    const Vecs scales = LoadScales(block);
    const Vecs zero_points = LoadZeroPoints(block);
    v_.For(plan_.block_words(), [&](Index word) {
      const Vecs words = LoadWords(block, word);
      const Pointer to = panels + word * (plan_.word_steps() * layout_.row_bytes());
      for (int64_t step = 0; step < plan_.word_steps(); ++step) {
        for (int64_t i = 0; i < vectors_; ++i) {
          const Vec weight = Unpack(words[i], step, zero_points.empty() ? nullptr : &zero_points[i]);
          v_.Store(to + (step * layout_.row_bytes() + i * lanes_ * 4), v_.Mul(weight, scales[i]));
        }
      }
    });
  }

  void AddStretch(Index first_row, int64_t rows, Index first_block, int64_t steps) {
    constexpr int64_t kUnroll = 2;  // A word has an even number of inputs.
    const Pointer totals = Totals(first_row);
    const std::vector<Pointer> inputs = RowsOfInput(first_row, rows, first_block);
    RegisterTile tile(v_, plan_.dot, rows, vectors_);
    Vecs sums;
    for (int64_t i = 0; i < rows * vectors_; ++i) sums.push_back(v_.Load(totals + i * lanes_ * 4, kFloat, lanes_));
    sums = v_.ForCarrying(0, steps / kUnroll, sums, [&](Index turn, Vecs carried) {
      const std::vector<Pointer> at_turn = Advance(inputs, turn * (kUnroll * 4));
      const Pointer panels = Scratch(turn * (kUnroll * layout_.row_bytes()) + scratch_.panels);
      for (int64_t step = 0; step < kUnroll; ++step)
        tile.Step(Advance(at_turn, step * 4), panels + step * layout_.row_bytes(), kFloat, carried);
      return carried;
    });
    for (int64_t i = 0; i < rows * vectors_; ++i) v_.Store(totals + i * lanes_ * 4, sums[i]);
  }

  void SumStaged() {
    v_.ForTiles(plan_.blocks, plan_.staged_blocks, [&](Index first_block, int64_t blocks) {
      v_.For(blocks, [&](Index i) {
        StageWeights(first_block + i, Scratch(i * (plan_.padded_block() * layout_.row_bytes()) + scratch_.panels));
      });
      v_.ForRegisterTiles(rows_, plan_.schedule.tile_pixels(), [&](Index first_row, int64_t rows) {
        AddStretch(first_row, rows, first_block, blocks * plan_.padded_block());
      });
    });
  }

  void StoreTotals(Index first_row, Index first_channel, int64_t channels) {
    v_.For(rows_, [&](Index row) {
      const Pointer from = Totals(row);
      const Pointer to =
          arguments_.operands[kConvOutput] + (spec_.output().Offset(first_row + row) + first_channel) * 4;
      for (int64_t first = 0; first < channels; first += lanes_) {
        Vec total = v_.Load(from + first * 4, kFloat, lanes_);
        if (spec_.values().clamps) {
          total = v_.Max(v_.LoadRepeated(HONE_HEADER_FIELD(arguments_, low), kFloat, 1, lanes_), total);
          total = v_.Min(v_.LoadRepeated(HONE_HEADER_FIELD(arguments_, high), kFloat, 1, lanes_), total);
        }
        v_.Store(to + first * 4, v_.Resize(total, std::min(lanes_, channels - first)));
      }
    });
  }

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const Task& task_;
  const BlockedPlan& plan_;
  const int64_t lanes_;
  const int64_t vectors_;
  const KernelArguments& arguments_;
  const BlockedLayout layout_;
  const BlockedScratch scratch_;
  Index rows_;  // Of the unit that is being emitted.
  bool waits_for_memory_ = false;
  Pointer tile_;  // The packed channel tile that is being emitted.
};

Size UnitsOfOpenImages(const KernelSpec& spec) { return OpenUnitsOf(spec).count(); }

Size ScratchBytes(const KernelSpec& spec) { return BlockedScratch(spec, spec.plan_as<BlockedPlan>()).layout.size(); }

void Emit(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments) {
  BlockedEmitter(v, spec, arguments).Emit();
}

}  // namespace

extern const KernelWriter kWriter = {ScratchBytes, Emit, Pack, UnitsOfOpenImages, PlacesOfWeights};

}  // namespace hone::blocked
