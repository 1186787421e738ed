// conv2d and dense.
//
//   for each unit (a block of pixels by a block of channels):
//     stage the block's input rows, and sum each pixel's inputs if the weights have a zero point
//     for each group, pixel tile and channel tile (the last two in either order):
//       sums = bias
//       for each segment, for each step: sums[pixel][vector] += dot(input[pixel][step], panel[step][vector])
//       requantize and store

#include "src/kernels/codegen/copies.h"
#include "src/kernels/families/gemm/kernel/input_sums.h"
#include "src/kernels/families/gemm/kernel/packing.h"
#include "src/kernels/parts/epilogue.h"
#include "src/kernels/parts/nibbles.h"
#include "src/kernels/parts/register_tile.h"
#include "src/kernels/parts/staging.h"
#include "src/kernels/parts/units.h"
#include "src/kernels/parts/writer.h"

namespace hone::gemm {
namespace {

struct GemmScratch {
  ScratchLayout layout;
  int64_t staged;
  Size paired;
  int64_t padding;
  Size input_sums;
  int64_t output;
  int64_t widened;

  GemmScratch(const KernelSpec& spec, const GemmPlan& plan) {
    const Task& task = spec.task();
    const MatrixBlocks blocks(spec);
    const int64_t pixel_bytes = task.input_channels() * SizeOf(plan.dot.operand());
    // Loads of short segments run past the last pixel, and meet weights of 0.
    const Size staged_bytes =
        InputsFor(task.height(), blocks.rows()) * blocks.input_columns() * pixel_bytes + kAlignment;
    // The last pixel's partner lies a stride after it.
    const int64_t partner_bytes = plan.paired ? task.width().stride() * pixel_bytes : 0;
    const auto reserve_fixed_parts = [&] {
      output = layout.Reserve(Epilogue::BufferBytes(task, plan.block_pixels()));
      widened = layout.Reserve(WidenedTileBytes(spec, LayOutWeights(spec)));
    };
    // Staged rows of an open width go behind all that needs a known offset.
    if (spec.has_open_images()) reserve_fixed_parts();
    staged = layout.Reserve(plan.staged() ? staged_bytes + partner_bytes : 0);
    paired = layout.ReserveAnywhere(plan.paired ? 2 * staged_bytes : 0);
    padding = plan.checks_bounds() ? layout.Reserve(pixel_bytes) : 0;
    input_sums = layout.ReserveAnywhere(
        spec.values().weight_zero_points == ValueClass::kNone ? 0 : 4 * task.groups() * blocks.pixels());
    if (!spec.has_open_images()) reserve_fixed_parts();
  }
};

class GemmEmitter {
 public:
  GemmEmitter(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments)
      : v_(v),
        spec_(spec),
        task_(spec.task()),
        plan_(spec.plan_as<GemmPlan>()),
        dot_(plan_.dot),
        arguments_(arguments),
        layout_(LayOutWeights(spec)),
        scratch_(spec, plan_),
        epilogue_(v, spec, layout_, arguments, arguments.scratch + scratch_.output),
        windows_(v, spec, arguments.scratch + scratch_.padding),
        input_sums_(v, spec, arguments, windows_, arguments.scratch + v.At(scratch_.input_sums)) {}

  void Emit() {
    if (plan_.checks_bounds())
      EmitFill(v_, operand_padding(), 4, arguments_.scratch + scratch_.padding, windows_.pixel_bytes());
    const bool channels_outer = plan_.schedule.channel_blocks_outer() != 0;
    v_.For(arguments_.begin, arguments_.end, [&](Index unit) {
      unit_ = windows_.blocks().Locate(v_, unit, plan_.short_last_block());
      first_pixel_ = windows_.blocks().FirstPixel(v_, unit_);
      windows_.StartBlock(unit_, plan_.staged() ? staged() : input());
      // The unit before, if it had the same pixels, has left their copy and their sums in scratch memory.
      const Condition new_pixels =
          channels_outer ? Condition() : Either(Equal(unit, arguments_.begin), Equal(unit_.channel_block, 0));
      if (plan_.staged()) v_.If(new_pixels, [&] { Stage(); });
      if (plan_.paired) v_.If(new_pixels, [&] { PairPixels(); });
      if (spec_.values().weight_zero_points != ValueClass::kNone) v_.If(new_pixels, [&] { input_sums_.Emit(); });
      epilogue_.StartBlock(first_pixel_);
      v_.For(task_.groups(), [&](Index group) { EmitBlock(group); });
      epilogue_.FinishBlock(plan_.block_pixels());
    });
  }

 private:
  Pointer input() const { return arguments_.operands[kConvInput]; }
  Pointer weights() const { return arguments_.operands[kConvWeights]; }
  Pointer staged() const { return arguments_.scratch + scratch_.staged; }
  Pointer paired() const { return arguments_.scratch + v_.At(scratch_.paired); }
  bool widens() const { return spec_.values().four_bit_weights; }
  Pointer widened() const { return arguments_.scratch + scratch_.widened; }
  Pointer StoredTile(Index group, Index tile) const { return weights() + layout_.TileStart(group, tile); }
  Pointer operand_padding() const { return HONE_HEADER_FIELD(arguments_, operand_padding); }

  void Stage() {
    if (!plan_.one_row) {
      return StagePaddedRows(v_, spec_, input(), unit_.image, windows_.corner().row,
                             {.start = staged(),
                              .dtype = dot_.operand(),
                              .rows = InputsUnder(task_.height(), windows_.rows()),
                              .columns = v_.At(windows_.blocks().input_columns()),
                              .padding = operand_padding(),
                              .first_output_column = windows_.corner().column});
    }
    StageInputPixels(v_, spec_, input(), unit_.pixel_start, unit_.items,
                     {staged(), dot_.operand(), task_.input_channels()});
  }

  // Tiles start at even pixels of their row, so in one row of all pixels the odd ones need no partner.
  void PairPixels() {
    const int64_t pixel_bytes = windows_.pixel_bytes();
    const int64_t spacing = plan_.one_row ? 2 : 1;
    const Index pixels = plan_.one_row
                             ? CeilDiv(unit_.items, 2)
                             : InputsUnder(task_.height(), windows_.rows()) * v_.At(windows_.blocks().input_columns());
    v_.For(pixels, [&](Index i) {
      v_.ForTiles(pixel_bytes / dot_.depth, 2, [&](Index first, int64_t steps) {
        const Index offset = i * (spacing * pixel_bytes) + first * dot_.depth;
        const auto load = [&](int64_t after) { return v_.Load(staged() + (offset + after), DType::kInt64, steps); };
        const Vec own = load(0);
        const Vecs pairs = v_.Interleave({own, load(task_.width().stride() * pixel_bytes)});
        for (int64_t k = 0; k < 2; ++k) v_.Store(paired() + (2 * offset + k * steps * dot_.depth), pairs[k]);
      });
    });
  }

  void ForChannelTiles(const std::function<void(Index tile, int64_t channels)>& body) {
    windows_.blocks().ForChannelTiles(v_, unit_, body);
  }

  void EmitBlock(Index group) {
    const int64_t size = plan_.schedule.tile_pixels();
    if (plan_.schedule.channel_tiles_outer() != 0 || widens()) {
      ForChannelTiles([&](Index tile, int64_t channels) {
        if (widens()) WidenTile(v_, layout_, CeilDiv(channels, dot_.lanes), StoredTile(group, tile), widened());
        windows_.ForPixelTiles(group, size, [&](const PixelTile& pixels) { EmitTile(group, pixels, tile, channels); });
      });
    } else {
      windows_.ForPixelTiles(group, size, [&](const PixelTile& pixels) {
        ForChannelTiles([&](Index tile, int64_t channels) { EmitTile(group, pixels, tile, channels); });
      });
    }
  }

  // The biases, and for weights with a zero point its share: minus that zero point times the sum of the inputs.
  Vecs StartSums(Index group, const PixelTile& tile, Pointer packed, int64_t vectors) {
    const DType dtype = IsFloat(task_) ? DType::kFloat32 : DType::kInt32;
    const ValueClass::WeightZeroPoints zero_points = spec_.values().weight_zero_points;
    const int64_t lanes = dot_.sum_lanes();
    Vecs biases;
    for (int64_t i = 0; i < vectors; ++i) biases.push_back(v_.Load(packed + layout_.Bias(i), dtype, lanes));
    const Pointer input_sums = zero_points == ValueClass::kNone ? Pointer() : input_sums_.At(group, tile.first);
    Vecs sums;
    for (int64_t pixel = 0; pixel < std::ssize(tile.pixels); ++pixel) {
      for (int64_t vector = 0; vector < vectors; ++vector) {
        sums.push_back(biases[vector]);
        if (zero_points == ValueClass::kNone) continue;
        Vec correction = v_.LoadRepeated(input_sums + pixel * 4, dtype, 1, lanes);
        if (zero_points == ValueClass::kPerChannel) {
          correction = v_.Mul(correction, v_.Load(packed + layout_.MinusZeroPoint(vectors, vector), dtype, lanes));
        } else if (dot_.lanes_per_channel > 1) {
          correction = v_.Apply(Opcode::kBitAnd, correction, FirstLaneOfEachChannel());
        }
        sums.back() = v_.Add(sums.back(), correction);
      }
    }
    return sums;
  }

  // A mask.
  Vec FirstLaneOfEachChannel() {
    IntList mask(dot_.sum_lanes());
    for (int64_t lane = 0; lane < dot_.sum_lanes(); lane += dot_.lanes_per_channel) mask[lane] = -1;
    return v_.Constant(Array::FromInts(DType::kInt32, {dot_.sum_lanes()}, mask));
  }

  // Each dot step of a channel tile's pass over the block fetches this many bytes of the next tile.
  int64_t NextTileBytesPerStep(int64_t vectors) const {
    return CeilDiv(layout_.PanelBytes(vectors) * plan_.schedule.tile_pixels(), plan_.block_pixels());
  }

  void PrefetchPanel(Pointer first_panel, int64_t step, int64_t panel_bytes) {
    const int64_t ahead = plan_.schedule.prefetch();
    if (ahead == 0) return;
    for (int64_t line = RoundUp(step * panel_bytes, kAlignment); line < (step + 1) * panel_bytes; line += kAlignment)
      v_.Prefetch(first_panel + (line + ahead), /*level=*/1);
  }

  struct Segment {
    const std::vector<Pointer>& inputs;  // For each pixel.
    Pointer panels;
    std::optional<Pointer> next_tile;  // What to prefetch meanwhile.
  };

  // A loop of `unroll` steps a turn, then the steps that are left.
  Vecs EmitSegment(RegisterTile& tile, int64_t vectors, const Segment& segment, Vecs sums) {
    const int64_t panel_bytes = layout_.PanelBytes(vectors);
    const int64_t element_bytes = SizeOf(dot_.operand()) * (plan_.paired ? 2 : 1);
    const int64_t step_bytes = dot_.depth * element_bytes;
    const int64_t unroll = plan_.schedule.unroll();
    const int64_t turns = plan_.segment_length / dot_.depth / unroll;
    sums = v_.ForCarrying(0, turns, sums, [&](Index turn, Vecs carried) {
      const std::vector<Pointer> inputs = Advance(segment.inputs, turn * (unroll * step_bytes));
      const Pointer panels = segment.panels + turn * (unroll * panel_bytes);
      if (segment.next_tile) {
        const int64_t share = unroll * NextTileBytesPerStep(vectors);
        for (int64_t line = 0; line < share; line += kAlignment)
          v_.Prefetch(*segment.next_tile + (turn * share + line), /*level=*/2);
      }
      for (int64_t step = 0; step < unroll;) {
        const int64_t together = step + plan_.steps_in_load() <= unroll ? plan_.steps_in_load() : 1;
        for (int64_t i = step; i < step + together; ++i) PrefetchPanel(panels, i, panel_bytes);
        const std::vector<Pointer> own = Advance(inputs, step * step_bytes);
        together > 1 ? tile.StepsByElement(own, panels + step * panel_bytes, carried)
                     : tile.Step(own, panels + step * panel_bytes, layout_.weight_type(), carried);
        step += together;
      }
      return carried;
    });
    for (int64_t step = turns * unroll; step < plan_.segment_steps; ++step) {
      tile.Step(Advance(segment.inputs, plan_.StepOffset(step) * element_bytes), segment.panels + step * panel_bytes,
                layout_.weight_type(), sums);
    }
    return sums;
  }

  void EmitTile(Index group, const PixelTile& pixels, Index channel_tile, int64_t channels) {
    const int64_t vectors = CeilDiv(channels, dot_.lanes);
    const Pointer packed = widens() ? widened() : StoredTile(group, channel_tile);
    RegisterTile tile(v_, dot_, std::ssize(pixels.pixels), vectors, plan_.paired);
    const auto emit_segment = [&](Index number, const std::vector<Pointer>& inputs, const Vecs& carried) {
      const Index panels = number * (plan_.segment_steps * layout_.PanelBytes(vectors)) + layout_.Panels(vectors);
      std::optional<Pointer> next_tile;
      if (plan_.schedule.prefetch_next_tile() != 0 &&
          !widens()) {  // After the last tile come the next layer's weights.
        const Index steps_done =
            pixels.first / plan_.schedule.tile_pixels() * plan_.steps() + number * plan_.segment_steps;
        const int64_t tile_bytes = layout_.Panels(vectors) + plan_.steps() * layout_.PanelBytes(vectors);
        next_tile = packed + (steps_done * NextTileBytesPerStep(vectors) + tile_bytes);
      }
      return EmitSegment(tile, vectors, {inputs, packed + panels, next_tile}, carried);
    };
    Vecs sums = tile.Arrange(StartSums(group, pixels, packed, vectors));
    sums = windows_.ForSegments(pixels, /*unroll=*/plan_.schedule.unroll() >= plan_.steps(), sums, emit_segment,
                                plan_.paired ? std::optional(paired()) : std::nullopt);
    sums = tile.ByPixel(sums);

    epilogue_.StartTile(first_pixel_ + pixels.first,
                        group * plan_.channels.channels() + channel_tile * plan_.channels.tile);
    std::vector<Epilogue::Scale> scales;
    for (int64_t vector = 0; vector < vectors; ++vector) scales.push_back(epilogue_.LoadScale(packed, vectors, vector));
    epilogue_.AddGrid(sums, scales, channels, dot_.lanes_per_channel);
    epilogue_.FinishTile();
  }

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const Task& task_;
  const GemmPlan& plan_;
  const Dot& dot_;
  const KernelArguments& arguments_;
  const PackedLayout layout_;
  const GemmScratch scratch_;
  Epilogue epilogue_;
  Windows windows_;
  InputSums input_sums_;

  // Of the unit that is being emitted.
  UnitPosition unit_;
  Index first_pixel_;
};

Size UnitsOfOpenImages(const KernelSpec& spec) { return MatrixBlocks(spec).units_of_open_images(); }

Size ScratchBytes(const KernelSpec& spec) { return GemmScratch(spec, spec.plan_as<GemmPlan>()).layout.size(); }

void Emit(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments) {
  GemmEmitter(v, spec, arguments).Emit();
}

}  // namespace

extern const KernelWriter kWriter = {ScratchBytes, Emit, Pack, UnitsOfOpenImages, PlacesOfWeights};

}  // namespace hone::gemm
