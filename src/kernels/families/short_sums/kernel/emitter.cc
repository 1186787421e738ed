//   for each unit (a block of pixels by a block of channels), and each group:
//     choose a split from a sample of the block, and stage each tile of its pixels
//     for each tile of channels, and each tile of pixels:
//       totals = bias
//       for each span: add its low parts, in the longest runs that the energies allow
//       add the high parts of the steps that have any
//       requantize and store

#include "src/kernels/families/short_sums/kernel/block_input.h"
#include "src/kernels/families/short_sums/kernel/tile_sums.h"
#include "src/kernels/parts/epilogue.h"
#include "src/kernels/parts/nibbles.h"
#include "src/kernels/parts/writer.h"

namespace hone::short_sums {
namespace {

struct ShortSumsScratch {
  ScratchLayout layout;
  int64_t split;
  int64_t sums;
  int64_t widened;
  int64_t stager;
  int64_t gathered;
  int64_t output;
  Size often;
  Size seldom;
  Size padded;

  explicit ShortSumsScratch(const KernelSpec& spec) {
    const auto& plan = spec.plan_as<ShortSumsPlan>();
    const TileLayout tile(plan);
    const Size tiles = CeilDivide(MatrixBlocks(spec).pixels(), plan.schedule.tile_pixels());
    split = layout.Reserve(Split::kStoredBytes);
    sums = layout.Reserve(TileSums::RoomBytes(plan));
    widened = layout.Reserve(WidenedTileBytes(spec, LayOutWeights(spec)));
    stager = layout.Reserve(tile.working_bytes);
    gathered = layout.Reserve(BlockInput::GatheredBytes(plan));
    output = layout.Reserve(Epilogue::BufferBytes(spec.task(), plan.block_pixels()));
    often = layout.ReserveAnywhere(tiles * tile.often_bytes);
    seldom = layout.ReserveAnywhere(TakesWholeBytes(spec) ? 0 : tiles * tile.seldom_bytes);
    padded = layout.ReserveAnywhere(BlockInput::PaddedBytes(spec));
  }
};

class ShortSumsEmitter {
 public:
  ShortSumsEmitter(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments)
      : v_(v),
        spec_(spec),
        plan_(spec.plan_as<ShortSumsPlan>()),
        arguments_(arguments),
        tile_pixels_(plan_.schedule.tile_pixels()),
        layout_(LayOutWeights(spec)),
        blocks_(spec),
        scratch_(spec),
        epilogue_(v, spec, layout_, arguments, Scratch(scratch_.output)) {}

  void Emit() {
    v_.For(arguments_.begin, arguments_.end, [&](Index number) { EmitUnit(number); });
  }

 private:
  Pointer Scratch(const Size& offset) const { return arguments_.scratch + v_.At(offset); }

  StagedTile Staged(Index tile) const {
    const TileLayout layout(plan_);
    return {Scratch(scratch_.often) + tile * layout.often_bytes, Scratch(scratch_.seldom) + tile * layout.seldom_bytes};
  }

  void EmitUnit(Index number) {
    const UnitPosition unit = blocks_.Locate(v_, number, /*short_last_block=*/plan_.one_row);
    BlockInput input(v_, spec_, arguments_, blocks_, unit, Scratch(scratch_.padded), Scratch(scratch_.gathered));
    // The unit before, if it had the same pixels, has left them staged, but only for its last group.
    const Condition new_pixels = plan_.schedule.channel_blocks_outer() != 0
                                     ? Condition()
                                     : Either(Equal(number, arguments_.begin), Equal(unit.channel_block, 0));
    const int64_t groups = spec_.task().groups();
    v_.If(new_pixels, [&] { input.CopyWithPadding(); });
    first_pixel_ = blocks_.FirstPixel(v_, unit);
    epilogue_.StartBlock(first_pixel_);
    v_.For(groups, [&](Index group) {
      v_.If(groups > 1 ? Condition() : new_pixels, [&] { Stage(input, group); });
      blocks_.ForChannelTiles(
          v_, unit, [&](Index tile, int64_t channels) { EmitChannelTile(input.pixels(), group, tile, channels); });
    });
    epilogue_.FinishBlock(plan_.block_pixels());
  }

  void Stage(BlockInput& input, Index group) {
    const Split split = Split::Choose(v_, input.Sample(group), TakesWholeBytes(spec_));
    split.Store(v_, Scratch(scratch_.split));
    TileStager stager(v_, spec_, split, Scratch(scratch_.stager));
    v_.For(CeilDiv(input.pixels(), tile_pixels_), [&](Index tile) {
      stager.Stage(input.RowsOfTile(group, tile * tile_pixels_), input.dtype(), Staged(tile));
    });
  }

  // `first` counts within the staged tile. It is 0 unless a rest is cut into several register tiles.
  void ForPixelTiles(Index pixels, const std::function<void(Index tile, Index first, int64_t count)>& body) {
    const Index whole_tiles = pixels / tile_pixels_;
    const Index rest = pixels - whole_tiles * tile_pixels_;
    v_.For(whole_tiles, [&](Index tile) { body(tile, 0, tile_pixels_); });
    if (spec_.has_open_images()) {
      // Each size takes much code, and one of 4 runs nearly as fast as a whole tile.
      constexpr int64_t kLargestRest = 4;
      if (tile_pixels_ == 1) return;
      return v_.ForTilesAndRest(rest, std::min(kLargestRest, tile_pixels_ - 1),
                                [&](Index first, int64_t count) { body(whole_tiles, first, count); });
    }
    // Of one row's blocks, only the last can have a rest.
    const int64_t count = (plan_.one_row ? plan_.blocks.total : plan_.block_pixels()) % tile_pixels_;
    if (count > 0) v_.If(Less(0, rest), [&] { body(whole_tiles, 0, count); });
  }

  void EmitChannelTile(Index pixels, Index group, Index tile, int64_t channels) {
    const int64_t vectors = CeilDiv(channels, plan_.dot.lanes);
    const Pointer header = arguments_.operands[kConvWeights];
    const Pointer stored = header + layout_.TileStart(group, tile);
    const Pointer packed = spec_.values().four_bit_weights ? Scratch(scratch_.widened) : stored;
    if (spec_.values().four_bit_weights) WidenTile(v_, layout_, vectors, stored, packed);
    TileSums sums(v_, spec_, layout_, vectors,
                  {header, packed, stored + layout_.Trailer(vectors), Scratch(scratch_.split), Scratch(scratch_.sums)});

    // After the last tile come the next layer's weights.
    const int64_t tile_bytes = layout_.TileBytes(vectors);
    const int64_t prefetched_in_turn =
        plan_.schedule.prefetch_next_tile() != 0 ? CeilDiv(tile_bytes, plan_.pixel_tiles() * plan_.turns()) : 0;
    ForPixelTiles(pixels, [&](Index pixel_tile, Index first, int64_t count) {
      const Pointer prefetched = stored + (pixel_tile * (plan_.turns() * prefetched_in_turn) + tile_bytes);
      const Vecs totals = sums.Sum(Staged(pixel_tile), first, count, {prefetched, prefetched_in_turn});
      epilogue_.StartTile(first_pixel_ + pixel_tile * tile_pixels_ + first,
                          group * plan_.channels.channels() + tile * plan_.channels.tile);
      std::vector<Epilogue::Scale> scales;
      for (int64_t vector = 0; vector < vectors; ++vector)
        scales.push_back(epilogue_.LoadScale(packed, vectors, vector));
      epilogue_.AddGrid(totals, scales, channels, /*lanes_per_channel=*/1);
      epilogue_.FinishTile();
    });
  }

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const ShortSumsPlan& plan_;
  const KernelArguments& arguments_;
  const int64_t tile_pixels_;
  const PackedLayout layout_;
  const MatrixBlocks blocks_;
  const ShortSumsScratch scratch_;
  Epilogue epilogue_;
  Index first_pixel_;  // Of the unit that is being emitted.
};

Size UnitsOfOpenImages(const KernelSpec& spec) { return MatrixBlocks(spec).units_of_open_images(); }

Size ScratchBytes(const KernelSpec& spec) { return ShortSumsScratch(spec).layout.size(); }

void Emit(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments) {
  ShortSumsEmitter(v, spec, arguments).Emit();
}

}  // namespace

extern const KernelWriter kWriter = {ScratchBytes, Emit, Pack, UnitsOfOpenImages};

}  // namespace hone::short_sums
