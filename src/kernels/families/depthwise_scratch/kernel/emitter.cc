// Depthwise convolution through scratch memory.
//
//   for each unit (a band of rows by a block of channels), block of columns, and strip of `tile_rows` output rows:
//     interleave the strip's input rows into bundles, padding included
//     for each channel tile, for each tile of pixels:
//       sums = bias
//       for each kernel column, for each bundle:
//         sums[row][pixel] += dot(bundle[pixel + column], weights[row, bundle, column])
//       requantize and store
#include <map>

#include "src/kernels/codegen/copies.h"
#include "src/kernels/families/depthwise/kernel/open_rows.h"
#include "src/kernels/families/depthwise/kernel/weights.h"
#include "src/kernels/families/depthwise_scratch/plan.h"
#include "src/kernels/parts/epilogue.h"
#include "src/kernels/parts/staging.h"
#include "src/kernels/parts/units.h"
#include "src/kernels/parts/writer.h"

namespace hone::depthwise_scratch {
namespace {

using depthwise::TileWeights;

// A bundle lies in scratch memory by column, then channel, then row, so that one load is a vector of channels:
//
//   | column 0: a0 a1 a2 a3  b0 b1 b2 b3 ... | column 1: a0 a1 a2 a3 ...        (channels a, b; rows 0 to 3)
struct DepthwiseScratch {
  ScratchLayout layout;
  int64_t pixel_bytes;  // From one pixel to the next, in the rows that are interleaved.
  int64_t cell_bytes;   // One channel of one column of a bundle.
  int64_t bundle_bytes;
  int64_t bundles;
  int64_t padding_row;
  int64_t padding_bytes;
  int64_t staged_rows;
  int64_t staged;
  Size output;

  DepthwiseScratch(const KernelSpec& spec, const ScratchPlan& plan) {
    const Task& task = spec.task();
    pixel_bytes =
        (plan.staged ? task.output_channels() : spec.input().pixel_stride()) * SizeOf(ToDType(task.input_type()));
    cell_bytes = plan.dot.depth * SizeOf(plan.dot.operand());
    // The last vector of a channel tile may be partly empty, and then reads past its column.
    bundle_bytes = RoundUp(plan.span * plan.block_channels * cell_bytes, kAlignment) + kAlignment;
    bundles = layout.Reserve(std::ssize(plan.bundles) * bundle_bytes);
    padding_bytes = IsPadded(task.height()) || spec.has_open_images() ? plan.span * pixel_bytes : 0;
    padding_row = layout.Reserve(padding_bytes);
    staged_rows = spec.has_open_images() ? InputsFor(task.height(), depthwise::OpenBands(spec, 1).pixel_blocks.most)
                                         : plan.staged_rows;
    staged = layout.Reserve(plan.staged ? staged_rows * spec.images().width.inputs * pixel_bytes : 0);
    output = layout.ReserveAnywhere(Epilogue::BufferBytes(task, plan.bands.size * OutputWidth(task)));
  }
};

PackedLayout LayOutWeights(const KernelSpec& spec) {
  const auto& plan = spec.plan_as<ScratchPlan>();
  return depthwise::LayOutWeights(spec, plan.channels, plan.channel_blocks);
}

class DepthwiseEmitter {
 public:
  DepthwiseEmitter(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments)
      : v_(v),
        spec_(spec),
        task_(spec.task()),
        plan_(spec.plan_as<ScratchPlan>()),
        dot_(plan_.dot),
        arguments_(arguments),
        order_(spec),
        layout_(LayOutWeights(spec)),
        scratch_(spec, plan_),
        epilogue_(v, spec, layout_, arguments, arguments.scratch + v.At(scratch_.output)),
        images_(spec.images()),
        height_(ToWindow(task_.height())),
        width_(ToWindow(task_.width())),
        stored_(ToDType(task_.input_type())),
        pixel_bytes_(scratch_.pixel_bytes),
        row_bytes_(v.At(images_.width.inputs * pixel_bytes_)),
        column_bytes_(plan_.block_channels * scratch_.cell_bytes) {}

  void Emit() {
    EmitFill(v_, HONE_HEADER_FIELD(arguments_, input_padding), 4, arguments_.scratch + scratch_.padding_row,
             scratch_.padding_bytes);
    if (spec_.has_open_images())
      return v_.For(arguments_.begin, arguments_.end, [&](Index unit) { EmitOpenUnit(unit); });
    v_.For(arguments_.begin, arguments_.end, [&](Index unit) {
      unit_ =
          LocateUnit(unit, plan_.images, plan_.bands, plan_.channel_blocks, plan_.schedule.channel_blocks_outer() != 0);
      if (plan_.staged) Stage();
      epilogue_.StartBlock(OutputPixel(unit_.pixel_start, 0));
      v_.For(plan_.columns.count, [&](Index block) {
        const Index column = StartOf(plan_.columns, block);
        v_.For(plan_.strips().count, [&](Index strip) {
          const Index row = unit_.pixel_start + StartOf(plan_.strips(), strip);
          InterleaveBlock(block, row, column);
          EmitStrip(row, column, plan_.columns.size);
        });
      });
      epilogue_.FinishBlock(plan_.bands.size * OutputWidth(task_));
    });
  }

 private:
  void EmitOpenUnit(Index unit) {
    unit_ = depthwise::OpenBands(spec_, plan_.channel_blocks).Locate(v_, unit);
    if (plan_.staged) Stage();
    const int64_t strip_rows = plan_.schedule.tile_rows();
    const int64_t tile = plan_.schedule.tile_pixels();
    const OpenBlocking blocks = {images_.width.outputs, plan_.columns.size, plan_.columns.size % tile == 0 ? tile : 1};
    v_.For(v_.At(blocks.count()), [&](Index block) {
      const Index column = blocks.Start(v_, block);
      const Index columns = blocks.ItemsFrom(v_, column);
      const Index span = InputsUnder(task_.width(), columns);
      const Index first = InputColumn(column);
      const Index left = Min(Max(0 - first, 0), span);
      const Index right = Min(Max(first + span - v_.At(images_.width.inputs), 0), span - left);
      v_.For(CeilDiv(unit_.items, strip_rows), [&](Index strip) {
        const Index row = unit_.pixel_start + strip * strip_rows;
        Interleave(row, column, span, left, right);
        EmitStrip(row, column, columns);
      });
    });
  }

  Pointer weights() const { return arguments_.operands[kConvWeights]; }
  Pointer Bundle(int64_t bundle) const {
    return arguments_.scratch + (scratch_.bundles + bundle * scratch_.bundle_bytes);
  }
  Index InputRow(Index output_row) const { return output_row * height_.stride - v_.At(images_.height.pad_before); }
  Index InputColumn(Index output_column) const {
    return output_column * width_.stride - v_.At(images_.width.pad_before);
  }
  Condition InImage(Index row) const {
    return scratch_.padding_bytes > 0 ? Inside(row, v_.At(images_.height.inputs)) : Condition();
  }
  Index OutputPixel(Index row, Index column) const {
    return (unit_.image * OutputHeight(task_) + row) * OutputWidth(task_) + column;
  }

  void Stage() {
    v_.For(scratch_.staged_rows, [&](Index i) {
      const Index row = InputRow(unit_.pixel_start) + i;
      v_.If(InImage(row), [&] {
        StageInputRow(v_, spec_, arguments_.operands[kConvInput], unit_.image, row, /*first_column=*/0,
                      v_.At(images_.width.inputs),
                      {arguments_.scratch + scratch_.staged + i * row_bytes_, stored_, task_.output_channels()},
                      task_.output_channels() / task_.input_channels());
      });
    });
  }

  // Where the block's channels of this pixel are, or a row of padding.
  Pointer RowAt(Index row, Index column) const {
    const Index within = column * pixel_bytes_ + unit_.channel_block * (plan_.block_channels * SizeOf(stored_));
    const Pointer pixel =
        plan_.staged
            ? arguments_.scratch + scratch_.staged + ((row - InputRow(unit_.pixel_start)) * row_bytes_ + within)
            : arguments_.operands[kConvInput] + (InputOffset(v_, spec_, unit_.image, row) * SizeOf(stored_) + within);
    return Select(InImage(row), pixel, arguments_.scratch + scratch_.padding_row);
  }

  void InterleaveRun(const std::vector<Pointer>& rows, Index from, Index count, Pointer to) {
    const int64_t widest = std::max<int64_t>(v_.lanes() * dot_.depth, 16 / SizeOf(stored_));
    const int64_t chunk =
        count.known() ? std::clamp<int64_t>(PowerOfTwoUpTo(count.constant), 16 / SizeOf(stored_), widest) : widest;
    v_.ForOverlappingTiles(count, chunk, [&](Index start, int64_t size) {
      const Index offset = from + start * SizeOf(stored_);
      Vecs loaded;
      for (const Pointer& row : rows) {
        const Vec values = v_.LoadFirst(row + offset, stored_, size, chunk);
        loaded.push_back(IsByte(dot_.operand()) ? v_.ToOperand(values, dot_.operand()) : values);
      }
      loaded.resize(dot_.depth, loaded.back());  // Spare places meet weights of 0.
      const Pointer target = to + start * scratch_.cell_bytes;
      int64_t done = 0;
      for (const Vec& part : v_.Interleave(loaded)) {
        const int64_t lanes = std::min(chunk, size * dot_.depth - done);
        if (lanes > 0)
          v_.Store(target + done * SizeOf(dot_.operand()), v_.Convert(v_.Resize(part, lanes), dot_.operand()));
        done += chunk;
      }
    });
  }

  // `left` and `right` columns of the block's span are padding.
  void Interleave(Index output_row, Index output_column, Index span, Index left, Index right) {
    const Index columns = span - left - right;
    const Pointer padding = HONE_HEADER_FIELD(arguments_, operand_padding);
    for (int64_t bundle = 0; bundle < std::ssize(plan_.bundles); ++bundle) {
      std::vector<Pointer> rows;
      for (const int64_t below : plan_.bundles[bundle]) {
        rows.push_back(RowAt(InputRow(output_row) + below, InputColumn(output_column) + left));
      }
      const Pointer to = Bundle(bundle) + left * column_bytes_;
      FillWithPadding(v_, padding, dot_.operand(), Bundle(bundle), left * column_bytes_);
      if (plan_.block_channels * SizeOf(stored_) == pixel_bytes_) {
        InterleaveRun(rows, 0, columns * plan_.block_channels, to);
      } else {
        v_.For(columns,
               [&](Index i) { InterleaveRun(rows, i * pixel_bytes_, plan_.block_channels, to + i * column_bytes_); });
      }
      FillWithPadding(v_, padding, dot_.operand(), to + columns * column_bytes_, right * column_bytes_);
    }
  }

  // Blocks with the same padding share their code. They are neighbours, because padding changes steadily along a row.
  void InterleaveBlock(Index block, Index output_row, Index output_column) {
    struct Blocks {
      int64_t first;
      int64_t count = 0;
    };
    std::map<std::pair<int64_t, int64_t>, Blocks> blocks_with_padding;  // By the columns of it, left and right.
    for (int64_t i = 0; i < plan_.columns.count; ++i) {
      const int64_t first = width_.InputAt(plan_.columns.Start(i), 0);
      const int64_t left = std::clamp<int64_t>(-first, 0, plan_.span);
      const int64_t right = std::clamp<int64_t>(first + plan_.span - task_.width().size(), 0, plan_.span - left);
      Blocks& alike = blocks_with_padding.try_emplace({left, right}, Blocks{.first = i}).first->second;
      ++alike.count;
    }
    for (const auto& [padding, blocks] : blocks_with_padding) {
      v_.If(Inside(block - blocks.first, blocks.count),
            [&] { Interleave(output_row, output_column, plan_.span, padding.first, padding.second); });
    }
  }

  // Covers a row of any length with only two sizes of tile. A rest of more than half a tile is one that is moved back.
  void ForPixelTiles(Index columns, const VectorBuilder::TileBody& body) {
    const int64_t tile = plan_.schedule.tile_pixels();
    if (columns.known()) return v_.ForTiles(columns, tile, body);
    const Index tiles = Select(Less(columns, tile), 0, (columns + (tile - 1) / 2) / tile);
    v_.For(tiles, [&](Index i) { body(Min(i * tile, columns - tile), tile); });
    if (tile > 1) v_.For(tiles * tile, columns, [&](Index pixel) { body(pixel, 1); });
  }

  void EmitStrip(Index row, Index column, Index columns) {
    const bool is_open = spec_.has_open_images();
    const std::vector<Index> open_rows =
        is_open ? depthwise::RowsFromBelow(v_, spec_, unit_.image, row) : std::vector<Index>();
    v_.ForTiles(plan_.block_channels, plan_.channels.tile, [&](Index channel, int64_t channels) {
      const Pointer start = weights() + layout_.TileStart(unit_.channel_block, channel / plan_.channels.tile);
      TileWeights tile(v_, dot_, layout_, start, CeilDiv(channels, dot_.lanes));
      if (plan_.schedule.hold_weights() != 0) tile.Hold();
      ForPixelTiles(columns, [&](Index pixel, int64_t pixels) {
        std::vector<Index> runs = is_open ? open_rows : std::vector{OutputPixel(row, column + pixel)};
        for (size_t i = 0; i < open_rows.size(); ++i) runs[i] = runs[i] + (column + pixel);
        epilogue_.StartTileOfRuns(runs, pixels, unit_.channel_block * plan_.block_channels + channel);
        const Pointer inputs = Bundle(0) + (pixel * (width_.stride * column_bytes_) + channel * scratch_.cell_bytes);
        for (int64_t vector = 0; vector < tile.vectors(); ++vector) {
          const Vecs sums = SumVector(tile, vector, inputs + vector * dot_.lanes * scratch_.cell_bytes, pixels);
          const Epilogue::Scale scale = epilogue_.LoadScale(start, tile.vectors(), vector);
          const int64_t first = vector * dot_.lanes;
          for (int64_t i = 0; i < std::ssize(sums); ++i) {
            const int64_t row_start =
                is_open ? (std::ssize(runs) - 1 - i / pixels) * pixels : i / pixels * OutputWidth(task_);
            const int64_t output_pixel = row_start + i % pixels;
            epilogue_.Add(sums[i], scale, {{output_pixel, first, std::min(dot_.lanes, channels - first)}});
          }
        }
        epilogue_.FinishTile();
      });
    });
  }

  // Multiplies `columns` of the kernel. Each input vector is loaded once, for all the pixels and rows that use it.
  void MultiplyColumns(TileWeights& tile, int64_t vector, Pointer inputs, int64_t columns, Vecs& sums) {
    const int64_t pixels = std::ssize(sums) / plan_.schedule.tile_rows();
    std::map<int64_t, Vec> loaded;
    const auto multiply = [&](int64_t pixel, int64_t column) {
      for (int64_t use = 0; use < order_.uses; ++use) {
        const int64_t offset = plan_.uses[use].bundle * scratch_.bundle_bytes +
                               (pixel * width_.stride + column * width_.dilation) * column_bytes_;
        Vec& input = loaded[offset];
        if (input.value == nullptr) input = v_.Load(inputs + offset, dot_.operand(), dot_.elements());
        Vec& sum = sums[plan_.uses[use].row * pixels + pixel];
        for (int64_t term = 0; term < order_.terms; ++term)
          sum =
              v_.MultiplyAccumulate(dot_.multiply, sum, input, tile.Weights(order_.StepOf(column, use, term), vector));
      }
    };
    // Where the weights would not fit beside the sums, each is used up before the next is loaded.
    if (order_.uses * columns * order_.terms + std::ssize(sums) + 2 > dot_.free_registers) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t pixel = 0; pixel < pixels; ++pixel) multiply(pixel, column);
      }
    } else {
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        for (int64_t column = 0; column < columns; ++column) multiply(pixel, column);
      }
    }
  }

  // One vector of channels, for each row and pixel of the tile.
  Vecs SumVector(TileWeights tile, int64_t vector, Pointer inputs, int64_t pixels) {
    Vecs sums = tile.Biases(vector, plan_.schedule.tile_rows() * pixels);
    if (plan_.unroll_taps) {
      MultiplyColumns(tile, vector, inputs, width_.kernel, sums);
      return sums;
    }
    const int64_t column_weight_bytes = order_.StepOf(1, 0, 0) * layout_.PanelBytes(tile.vectors());
    return v_.ForCarrying(0, width_.kernel, sums, [&](Index column, Vecs carried) {
      TileWeights of_column(v_, dot_, layout_, tile.start() + column * column_weight_bytes, tile.vectors());
      MultiplyColumns(of_column, vector, inputs + column * (width_.dilation * column_bytes_), 1, carried);
      return carried;
    });
  }

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const Task& task_;
  const ScratchPlan& plan_;
  const Dot& dot_;
  const KernelArguments& arguments_;
  const depthwise::StepOrder order_;
  const PackedLayout layout_;
  const DepthwiseScratch scratch_;
  Epilogue epilogue_;
  const ImageSizes images_;
  const WindowAxis height_;
  const WindowAxis width_;
  // Of the rows that are interleaved: the staged ones, or the input's own.
  const DType stored_;
  const int64_t pixel_bytes_;
  const Index row_bytes_;
  const int64_t column_bytes_;  // Of a bundle.

  UnitPosition unit_;
};

Size UnitsOfOpenImages(const KernelSpec& spec) {
  return depthwise::OpenBands(spec, spec.plan_as<ScratchPlan>().channel_blocks).count();
}

Size ScratchBytes(const KernelSpec& spec) { return DepthwiseScratch(spec, spec.plan_as<ScratchPlan>()).layout.size(); }

void Emit(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments) {
  DepthwiseEmitter(v, spec, arguments).Emit();
}

std::string Pack(const Layer& layer, const KernelSpec& spec) {
  return PackTiles(layer, spec, LayOutWeights(spec), depthwise::MakePackingRules(spec));
}

}  // namespace

extern const KernelWriter kWriter = {ScratchBytes, Emit, Pack, UnitsOfOpenImages};

}  // namespace hone::depthwise_scratch
