// conv2d and dense on tiles.
//
//   for each unit (a block of pixels by a block of channels):
//     stage or gather the block's input, and sum each pixel's inputs if the weights have a zero point
//     for each group, grid of pixels and channel tile (the last two in either order):
//       sums = bias
//       for each step: sums += activations x weights;  with overlap, finish a few pixels of the grid before
//       store the sums in a buffer
//       without overlap, finish all its pixels: requantize them, and store them in the output's view

#include "src/kernels/families/amx/kernel/block_tables.h"
#include "src/kernels/families/amx/kernel/packing.h"
#include "src/kernels/parts/epilogue.h"

namespace hone::amx {
namespace {

// The epilogue narrows this many vectors at a time.
constexpr int64_t kVectorsAtOnce = 4;

// Sums in the buffer that are yet to be requantized. With overlap, this passes from grid to grid in scratch memory.
struct Unfinished {
  Index first_pixel;
  Index end_pixel;
  Index channel_tile;
};

struct AmxScratch {
  ScratchLayout layout;
  BlockInput input;
  int64_t sums;
  int64_t unfinished;
  int64_t input_sums;
  int64_t output;

  AmxScratch(const KernelSpec& spec, const AmxPlan& plan) : input(spec, layout) {
    const bool has_zero_points = spec.values().weight_zero_points != ValueClass::kNone;
    sums = layout.Reserve(GridMultiplier::BufferBytes(plan));
    unfinished = layout.Reserve(kAlignment);
    input_sums = layout.Reserve(has_zero_points ? 4 * spec.task().groups() * plan.block_pixels() : 0);
    output = layout.Reserve(Epilogue::BufferBytes(spec.task(), plan.block_pixels()));
  }
};

// Tiles lie on a lattice that is fixed when the kernel is built. So an open image is cut into strips of the task's
// width, each block is staged as if it were whole, and only the pixels that exist are stored. Here each strip counts as
// an image.
Size StripsOf(const KernelSpec& spec) {
  return CeilDivide(spec.images().width.outputs, spec.plan_as<AmxPlan>().block_columns);
}

OpenUnits OpenUnitsOf(const KernelSpec& spec) {
  const auto& plan = spec.plan_as<AmxPlan>();
  const ImageSizes images = spec.images();
  const bool channels_outer = plan.schedule.channel_blocks_outer() != 0;
  if (!plan.one_row)
    return {
        images.batch * StripsOf(spec), {images.height.outputs, plan.block_rows}, plan.channel_blocks, channels_outer};
  return {1, OpenBlocking::Within(images.output_pixels(), plan.block_columns, plan.grid_rows() * plan.tile_pixels()),
          plan.channel_blocks, channels_outer};
}

class AmxEmitter {
 public:
  AmxEmitter(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments)
      : v_(v),
        spec_(spec),
        task_(spec.task()),
        plan_(spec.plan_as<AmxPlan>()),
        arguments_(arguments),
        layout_(LayOutWeights(spec)),
        scratch_(spec, plan_),
        tables_(v, plan_, scratch_.input),
        multiplier_(v, plan_, arguments.scratch + scratch_.sums),
        epilogue_(v, spec, layout_, arguments, arguments.scratch + scratch_.output) {}

  void Emit() {
    multiplier_.WithTiles([&] { v_.For(arguments_.begin, arguments_.end, [&](Index unit) { EmitUnit(unit); }); });
  }

 private:
  Pointer weights() const { return arguments_.operands[kConvWeights]; }
  bool channels_outer() const { return plan_.schedule.channel_tiles_outer() != 0; }
  bool overlaps() const { return plan_.schedule.overlap_epilogue() != 0; }
  Pointer InputSum(Index group, Index pixel) const {
    return arguments_.scratch + scratch_.input_sums + (group * plan_.block_pixels() + pixel) * 4;
  }

  void StartUnit(Index number) {
    const Blocking& blocks = plan_.blocks;
    const int64_t item_pixels = plan_.one_row ? 1 : plan_.block_columns;
    number_ = number;
    unit_ = LocateUnit(number, plan_.images, blocks, plan_.channel_blocks, plan_.schedule.channel_blocks_outer() != 0);
    block_start_ = (unit_.image * blocks.total + unit_.pixel_start) * item_pixels;
    first_window_ = scratch_.input.FirstWindow(arguments_, unit_);

    // A block that is moved back leaves its first pixels to the block before, unless all go through a buffer.
    const int64_t repeated =
        task_.output_layout() == Task::NHWC ? (blocks.count * blocks.size - blocks.total) * item_pixels : 0;
    const Condition is_last = Equal(unit_.pixel_start, blocks.total - blocks.size);
    first_new_pixel_ = repeated == 0 ? 0 : Select(is_last, repeated, 0);
    first_grid_ = repeated == 0 ? 0 : Select(is_last, tables_.GridOf(repeated), 0);
  }

  void StartOpenUnit(Index number) {
    const ImageSizes images = spec_.images();
    number_ = number;
    unit_ = OpenUnitsOf(spec_).Locate(v_, number);
    block_start_ = unit_.pixel_start;
    end_pixel_ = unit_.items;
    if (in_strips()) {
      const Index strips = v_.At(StripsOf(spec_));
      first_column_ = unit_.image % strips * plan_.block_columns;
      unit_.image = unit_.image / strips;
      block_start_ = (unit_.image * v_.At(images.height.outputs) + unit_.pixel_start) * v_.At(images.width.outputs) +
                     first_column_;
      end_pixel_ = unit_.items * plan_.block_columns;
    }
    first_window_ = scratch_.input.FirstWindow(arguments_, unit_);
  }

  bool in_strips() const { return spec_.has_open_images() && !plan_.one_row; }

  // All of the block's grids that have a pixel to store.
  void ForGrids(const std::function<void(Index)>& body) {
    v_.For(first_grid_, tables_.grids(), [&](Index grid) {
      v_.If(spec_.has_open_images() ? Less(tables_.FirstPixelOf(grid), end_pixel_) : Condition(), [&] { body(grid); });
    });
  }

  void EmitUnit(Index number) {
    spec_.has_open_images() ? StartOpenUnit(number) : StartUnit(number);
    // The unit before, if it had the same pixels, has left their copy and their sums in scratch memory.
    const Condition new_pixels = plan_.schedule.channel_blocks_outer() != 0
                                     ? Condition()
                                     : Either(Equal(number, arguments_.begin), Equal(unit_.channel_block, 0));
    v_.If(new_pixels, [&] {
      scratch_.input.Prepare(v_, arguments_, unit_, first_column_);
      if (spec_.values().weight_zero_points != ValueClass::kNone)
        v_.For(task_.groups(), [&](Index group) { SumInputs(group); });
    });

    epilogue_.StartBlock(block_start_);
    const ChannelTiling& tiling = plan_.channels;
    const Index first_tile = unit_.channel_block * plan_.tiles_per_block;
    v_.For(task_.groups(), [&](Index group) {
      if (tiling.full_tiles > 0)
        EmitPass(group, first_tile, Min(first_tile + plan_.tiles_per_block, tiling.full_tiles), tiling.tile);
      if (tiling.rest == 0) return;
      v_.If(Equal(unit_.channel_block, plan_.channel_blocks - 1),
            [&] { EmitPass(group, tiling.full_tiles, tiling.tiles(), tiling.rest); });
    });
    epilogue_.FinishBlock(plan_.block_pixels());
  }

  Pointer FirstWindowOf(Index group) const { return first_window_ + group * (task_.input_channels() / task_.groups()); }

  // For weights with a zero point z: sum(x * (w - z)) = sum(x * w) - z * sum(x). Weights of 1 give the last sum.
  void SumInputs(Index group) {
    // A bias of zeros, the panels of a whole step, and those of a segment's last step.
    const int64_t step_panels = plan_.panels_per_step() * kTileRowBytes;
    std::string constants = std::string(kTileRowBytes, 0) + std::string(step_panels, 1);
    const int64_t last = plan_.segment_steps - 1;
    for (int64_t i = 0; i < step_panels; ++i) {
      const int64_t byte = i / kTileRowBytes * plan_.dot.depth + i % plan_.dot.depth;
      constants.push_back(plan_.IsNew(last, plan_.StepOffset(last) + byte) ? 1 : 0);
    }
    const Pointer zeros = v_.Data(constants);

    ForGrids([&](Index number) {
      tables_.WithGrid(number, FirstWindowOf(group), [&](Grid grid) {
        grid.vectors = 1;
        grid.biases = zeros;
        grid.panels = [&](Index step) {
          return zeros + (Select(Equal(step % plan_.segment_steps, last), step_panels, 0) + kTileRowBytes);
        };
        multiplier_.Multiply(grid);
      });
      v_.For(tables_.FirstPixelOf(number), tables_.FirstPixelOf(number + 1), [&](Index pixel) {
        Vec sum = v_.Load(multiplier_.SumsOf(tables_.SlotOf(pixel)), DType::kInt32, 1);
        if (spec_.values().weight_zero_points == ValueClass::kShared)
          sum = v_.Mul(sum, v_.Load(HONE_HEADER_FIELD(arguments_, minus_weight_zero_point), DType::kInt32, 1));
        v_.Store(InputSum(group, pixel), sum);
      });
    });
  }

  // All grids of the block, for a range of channel tiles that have `channels` each.
  void EmitPass(Index group, Index first_tile, Index end_tile, int64_t channels) {
    const auto for_tiles = [&](const std::function<void(Index)>& body) { v_.For(first_tile, end_tile, body); };
    if (overlaps()) Remember({0, 0, 0});
    if (channels_outer()) {
      for_tiles([&](Index tile) { ForGrids([&](Index grid) { EmitGrid(group, grid, tile, channels); }); });
    } else {
      ForGrids([&](Index grid) { for_tiles([&](Index tile) { EmitGrid(group, grid, tile, channels); }); });
    }
    if (overlaps()) Finish(group, Recall(), channels);
  }

  void EmitGrid(Index group, Index number, Index channel_tile, int64_t channels) {
    const int64_t vectors = CeilDiv(channels, kChannelsInTile);
    const Pointer packed = weights() + layout_.TileStart(group, channel_tile);
    const Unfinished before = overlaps() ? Recall() : Unfinished();
    tables_.WithGrid(number, FirstWindowOf(group), [&](Grid grid) {
      grid.vectors = vectors;
      grid.biases = packed + layout_.Bias(0);
      grid.panels = [&](Index step) { return packed + (step * StepBytes(vectors) + layout_.Panels(vectors)); };
      (channels_outer() ? grid.streams_activations : grid.streams_weights) = plan_.schedule.stream_loads() != 0;
      grid.meanwhile = [&](Index step) {
        if (plan_.schedule.prefetch_next_tile() != 0) PrefetchWeights(packed, vectors, number, channel_tile, step);
        if (!overlaps()) return;
        const int64_t share =
            RoundUp(CeilDiv(plan_.grid_rows() * plan_.tile_pixels(), plan_.steps()), PixelsAtOnce(vectors));
        const Index first = before.first_pixel + step * share;
        Finish(group, {first, Min(first + share, before.end_pixel), before.channel_tile}, channels);
      };
      multiplier_.Multiply(grid);
    });
    Unfinished own = {Max(tables_.FirstPixelOf(number), first_new_pixel_), tables_.FirstPixelOf(number + 1),
                      channel_tile};
    if (spec_.has_open_images()) own.end_pixel = Min(own.end_pixel, end_pixel_);
    overlaps() ? Remember(own) : Finish(group, own, channels);
  }

  int64_t StepBytes(int64_t vectors) const { return plan_.panels_per_step() * layout_.PanelBytes(vectors); }
  static int64_t PixelsAtOnce(int64_t vectors) { return kVectorsAtOnce / vectors; }

  // Each step fetches an equal share of what is read next. With channels outer that is the next tile, and else what
  // follows this layer's weights, which in a library are the next layer's. A turn is one grid's pass over its steps:
  //
  //   next:  | turn 0                | turn 1                | ...  `turns` of them cover `bytes`
  //          | step 0 | step 1 | ... | step 0 | step 1 | ... |      `share` bytes each
  void PrefetchWeights(Pointer packed, int64_t vectors, Index grid, Index channel_tile, Index step) {
    const int64_t tile_bytes = layout_.Panels(vectors) + plan_.steps() * StepBytes(vectors);
    Pointer next = packed + tile_bytes;
    int64_t bytes = tile_bytes;
    Index turn = grid;
    int64_t turns = tables_.grids();
    if (!channels_outer()) {
      next = weights() + layout_.size();
      bytes = std::min(layout_.size(), kNominalL2Bytes);
      turn = (number_ * turns + grid) * plan_.tiles_per_block + channel_tile % plan_.tiles_per_block;
      turns *= plan_.units() * plan_.tiles_per_block;
    }
    const int64_t share = std::min(CeilDiv(bytes, turns * plan_.steps()), StepBytes(vectors));
    const Pointer start = next + (turn * plan_.steps() + step) * share;
    for (int64_t line = 0; line < share; line += kAlignment) v_.Prefetch(start + line, /*level=*/2);
  }

  void Remember(const Unfinished& sums) {
    Pointer field = arguments_.scratch + scratch_.unfinished;
    for (const Index& value : {sums.first_pixel, sums.end_pixel, sums.channel_tile}) {
      v_.Store(field, v_.SplatIndex(value, DType::kInt64, 1));
      field = field + SizeOf(DType::kInt64);
    }
  }

  Unfinished Recall() {
    const auto field = [&](int64_t number) {
      return v_.LoadIndex(arguments_.scratch + (scratch_.unfinished + number * SizeOf(DType::kInt64)), DType::kInt64);
    };
    return {field(0), field(1), field(2)};
  }

  Vecs LoadSums(Index group, Index pixel, Pointer packed, int64_t vectors) {
    const ValueClass::WeightZeroPoints zero_points = spec_.values().weight_zero_points;
    const Pointer slot = multiplier_.SumsOf(tables_.SlotOf(pixel));
    Vecs sums;
    for (int64_t vector = 0; vector < vectors; ++vector) {
      sums.push_back(v_.Load(slot + vector * kTileRowBytes, DType::kInt32, kChannelsInTile));
      if (zero_points == ValueClass::kNone) continue;
      Vec correction = v_.LoadRepeated(InputSum(group, pixel), DType::kInt32, 1, kChannelsInTile);
      if (zero_points == ValueClass::kPerChannel) {
        correction = v_.Mul(correction,
                            v_.Load(packed + layout_.MinusZeroPoint(vectors, vector), DType::kInt32, kChannelsInTile));
      }
      sums.back() = v_.Add(sums.back(), correction);
    }
    return sums;
  }

  // A few pixels at a time. At the end the last one is repeated, and its copies are read before any is stored.
  void Finish(Index group, const Unfinished& unfinished, int64_t channels) {
    const int64_t vectors = CeilDiv(channels, kChannelsInTile);
    const int64_t at_once = PixelsAtOnce(vectors);
    const Pointer packed = weights() + layout_.TileStart(group, unfinished.channel_tile);
    const Index channel = group * plan_.channels.channels() + unfinished.channel_tile * plan_.channels.tile;
    v_.If(Less(unfinished.first_pixel, unfinished.end_pixel), [&] {
      std::vector<Epilogue::Scale> scales;
      scales.reserve(vectors);
      for (int64_t vector = 0; vector < vectors; ++vector)
        scales.push_back(epilogue_.LoadScale(packed, vectors, vector));
      if (in_strips()) {
        const Index width = v_.At(spec_.images().width.outputs);
        return v_.For(unfinished.first_pixel, unfinished.end_pixel, [&](Index pixel) {
          const Index column = pixel % plan_.block_columns;
          v_.If(Less(first_column_ + column, width), [&] {
            epilogue_.StartTile(block_start_ + pixel / plan_.block_columns * width + column, channel);
            epilogue_.AddGrid(LoadSums(group, pixel, packed, vectors), scales, channels, /*lanes_per_channel=*/1);
            epilogue_.FinishTile();
          });
        });
      }
      v_.For((unfinished.end_pixel - unfinished.first_pixel + (at_once - 1)) / at_once, [&](Index turn) {
        const Index first = unfinished.first_pixel + turn * at_once;
        std::vector<Index> pixels;
        Vecs sums;
        for (int64_t i = 0; i < at_once; ++i) {
          const Index pixel = i == 0 ? first : Min(first + i, unfinished.end_pixel - 1);
          pixels.push_back(block_start_ + pixel);
          std::ranges::copy(LoadSums(group, pixel, packed, vectors), std::back_inserter(sums));
        }
        epilogue_.StartTileOfRuns(pixels, /*run_pixels=*/1, channel);
        epilogue_.AddGrid(sums, scales, channels, /*lanes_per_channel=*/1);
        epilogue_.FinishTile();
      });
    });
  }

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const Task& task_;
  const AmxPlan& plan_;
  const KernelArguments& arguments_;
  const PackedLayout layout_;
  const AmxScratch scratch_;
  const BlockTables tables_;
  GridMultiplier multiplier_;
  Epilogue epilogue_;

  // Of the unit that is being emitted.
  Index number_;
  UnitPosition unit_;
  Index block_start_;  // Its first pixel, counted over the whole output.
  Pointer first_window_;
  Index first_new_pixel_;
  Index first_grid_;
  // Only with open images.
  Index end_pixel_;
  Index first_column_;
};

Size UnitsOfOpenImages(const KernelSpec& spec) { return OpenUnitsOf(spec).count(); }

Size ScratchBytes(const KernelSpec& spec) { return AmxScratch(spec, spec.plan_as<AmxPlan>()).layout.size(); }

void Emit(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments) {
  AmxEmitter(v, spec, arguments).Emit();
}

}  // namespace

extern const KernelWriter kWriter = {ScratchBytes, Emit, Pack, UnitsOfOpenImages};

}  // namespace hone::amx
