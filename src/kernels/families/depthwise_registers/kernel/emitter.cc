// Depthwise convolution that interleaves its rows in registers, so that nothing passes through scratch memory.
//
//   for each unit (a band of rows), and each strip of `tile_rows` output rows and chunk of channels (in either order):
//     for each tile of pixels along the row:
//       zip the columns that the tile before did not need;  sums = bias + dots;  requantize and store
#include <map>

#include "src/kernels/codegen/copies.h"
#include "src/kernels/families/depthwise/kernel/open_rows.h"
#include "src/kernels/families/depthwise/kernel/weights.h"
#include "src/kernels/families/depthwise_registers/plan.h"
#include "src/kernels/parts/epilogue.h"
#include "src/kernels/parts/staging.h"
#include "src/kernels/parts/units.h"
#include "src/kernels/parts/writer.h"

namespace hone::depthwise_registers {
namespace {

using depthwise::TileWeights;

Size PaddingRowBytes(const KernelSpec& spec) {
  // With open images, any pixel of padding is read from its start.
  if (spec.has_open_images()) return (spec.images().width.inputs + 1) * spec.input().pixel_stride();
  return IsPadded(spec.task().height()) ? spec.task().width().size() * spec.input().pixel_stride() : 0;
}

PackedLayout LayOutWeights(const KernelSpec& spec) {
  return depthwise::LayOutWeights(spec, spec.plan_as<RegisterPlan>().channels(), /*channel_blocks=*/1);
}

class RegisterEmitter {
 public:
  RegisterEmitter(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments)
      : v_(v),
        spec_(spec),
        task_(spec.task()),
        plan_(spec.plan_as<RegisterPlan>()),
        order_(spec),
        arguments_(arguments),
        layout_(LayOutWeights(spec)),
        epilogue_(v, spec, layout_, arguments, Pointer()),
        height_(ToWindow(task_.height())),
        width_(ToWindow(task_.width())),
        pixel_bytes_(spec.input().pixel_stride()),
        shared_columns_(std::max<int64_t>(width_.extent() - width_.stride, 0)),
        held_(v, plan_.dot, layout_, Pointer(), kVectors) {}

  void Emit() {
    FillWithPadding(v_, input_padding(), DType::kUInt8, arguments_.scratch, v_.At(PaddingRowBytes(spec_)));
    v_.For(arguments_.begin, arguments_.end, [&](Index unit) {
      const UnitPosition band =
          is_open() ? depthwise::OpenBands(spec_, /*channel_blocks=*/1).Locate(v_, unit)
                    : LocateUnit(unit, plan_.images, plan_.bands, /*channel_blocks=*/1, /*channels_outer=*/false);
      const int64_t strip_rows = plan_.schedule.tile_rows();
      const Index strips = CeilDiv(band.items, strip_rows);
      const auto emit = [&](Index strip, Index chunk) {
        EmitStrip(band.image, band.pixel_start + (is_open() ? strip * strip_rows : StartOf(plan_.strips(), strip)),
                  chunk);
      };
      if (plan_.schedule.channel_tiles_outer() != 0) {
        v_.For(plan_.chunks.count, [&](Index chunk) { v_.For(strips, [&](Index strip) { emit(strip, chunk); }); });
      } else {
        v_.For(strips, [&](Index strip) { v_.For(plan_.chunks.count, [&](Index chunk) { emit(strip, chunk); }); });
      }
    });
  }

 private:
  // What a tile of pixels has loaded and zipped so far. Columns count from the first that it reads.
  struct Tile {
    Index start;
    std::vector<std::vector<Pointer>> rows;  // By bundle.
    std::map<std::array<int64_t, 3>, Vec> loaded;
    std::map<std::array<int64_t, 3>, Vec> zipped;  // By column, bundle and vector.
    TileWeights weights;
    bool tests_columns = false;  // With open images, at the ends of a row.
  };

  bool is_open() const { return spec_.has_open_images(); }
  // With open images, in output columns.
  Size StretchLength() const { return CeilDivide(spec_.images().width.outputs, plan_.stretches.count); }
  Size StretchStart(int64_t part) const {
    return part == 0 ? 0 : Lesser(part * StretchLength(), spec_.images().width.outputs - StretchLength());
  }

  Pointer OpenPixel(const Tile& tile, Pointer row, int64_t part, int64_t column) const {
    const Size first = StretchStart(part) * width_.stride - spec_.images().width.pad_before;
    const Pointer pixel = row + (v_.At(first * pixel_bytes_) + column * pixel_bytes_);
    if (!tile.tests_columns) return pixel;
    return Select(Inside(tile.start * width_.stride + v_.At(first) + column, v_.At(spec_.images().width.inputs)), pixel,
                  arguments_.scratch);
  }

  Pointer weights() const { return arguments_.operands[kConvWeights]; }
  Pointer input_padding() const { return HONE_HEADER_FIELD(arguments_, input_padding); }
  int64_t InputColumn(int64_t part, int64_t start, int64_t column) const {
    return width_.InputAt(plan_.stretches.Start(part) + start, 0) + column;
  }
  bool IsPadding(int64_t column) const { return column < 0 || column >= task_.width().size(); }

  Vec LoadRow(Tile& tile, int64_t column, int64_t bundle, int64_t row) {
    row = std::min(row, std::ssize(tile.rows[bundle]) - 1);  // Spare places meet weights of 0.
    Vec& result = tile.loaded[{column, bundle, row}];
    if (result.value != nullptr) return result;
    const DType stored = ToDType(task_.input_type());
    Vecs parts;
    for (int64_t part = 0; part < plan_.stretches.count; ++part) {
      if (is_open()) {
        parts.push_back(v_.Load(OpenPixel(tile, tile.rows[bundle][row], part, column), stored, plan_.chunks.size));
        continue;
      }
      const bool outside = tile.start.known() && IsPadding(InputColumn(part, tile.start.constant, column));
      parts.push_back(outside ? v_.LoadRepeated(input_padding(), stored, 4, plan_.chunks.size)
                              : v_.Load(tile.rows[bundle][row] + InputColumn(part, 0, column) * pixel_bytes_, stored,
                                        plan_.chunks.size));
    }
    return result = v_.ToOperand(v_.Concat(parts), plan_.dot.operand());
  }

  Vec Zipped(Tile& tile, int64_t column, int64_t bundle, int64_t vector) {
    Vec& result = tile.zipped[{column, bundle, vector}];
    if (result.value != nullptr) return result;
    const auto pair = [&](int64_t row) {
      return v_.ZipWithinBlocks(LoadRow(tile, column, bundle, row), LoadRow(tile, column, bundle, row + 1), 1,
                                vector / 2);
    };
    const Vec upper = pair(0);
    return result = v_.ZipWithinBlocks(upper, tile.rows[bundle].size() > 2 ? pair(2) : upper, 2, vector % 2);
  }

  Tile StartTile(Index start, bool tests_columns) const {
    Tile tile = {.start = start, .rows = rows_, .weights = held_, .tests_columns = tests_columns};
    for (std::vector<Pointer>& bundle : tile.rows) {
      for (Pointer& row : bundle) row = row + start * (width_.stride * pixel_bytes_);
    }
    return tile;
  }

  // Visits the zipped vectors that one tile hands to the next, from this column on.
  template <typename Visit>
  void ForShared(int64_t first_column, Visit visit) const {
    for (int64_t column = first_column; column < first_column + shared_columns_; ++column) {
      for (int64_t i = 0; i < std::ssize(plan_.bundles) * kVectors; ++i) visit(column, i / kVectors, i % kVectors);
    }
  }
  Vecs Shared(Tile& tile, int64_t first_column) {
    Vecs shared;
    ForShared(first_column, [&](auto... which) { shared.push_back(Zipped(tile, which...)); });
    return shared;
  }

  // How the epilogue numbers the first pixel of one row and stretch of a tile.
  int64_t PixelInTile(int64_t row, int64_t stretch, int64_t pixels) const {
    if (!is_open()) return row * OutputWidth(task_) + plan_.stretches.Start(stretch);
    return ((plan_.schedule.tile_rows() - 1 - row) * plan_.stretches.count + stretch) * pixels;
  }

  void EmitVector(Tile& tile, int64_t vector, int64_t pixels) {
    Vecs sums = tile.weights.Biases(vector, plan_.schedule.tile_rows() * pixels);
    for (int64_t column = 0; column < order_.columns; ++column) {
      for (int64_t use = 0; use < order_.uses; ++use) {
        for (int64_t term = 0; term < order_.terms; ++term) {
          for (int64_t pixel = 0; pixel < pixels; ++pixel) {
            const Vec weights = tile.weights.Weights(order_.StepOf(column, use, term), vector);
            const int64_t input_column = column * width_.dilation + pixel * width_.stride;
            const Vec inputs = Zipped(tile, input_column, plan_.uses[use].bundle, vector);
            Vec& sum = sums[plan_.uses[use].row * pixels + pixel];
            sum = v_.MultiplyAccumulate(plan_.dot.multiply, sum, inputs, weights);
          }
        }
      }
    }
    const Epilogue::Scale scale = epilogue_.LoadScale(held_.start(), kVectors, vector);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      std::vector<Epilogue::Share> shares;  // One for each 16 bytes.
      for (int64_t lane = 0; lane < plan_.dot.lanes; lane += 4) {
        const int64_t stretch = 4 * lane / plan_.chunks.size;
        shares.push_back({PixelInTile(i / pixels, stretch, pixels) + i % pixels, plan_.ZippedChannel(vector, lane), 4});
      }
      epilogue_.Add(sums[i], scale, shares);
    }
  }

  Vecs EmitTile(Index start, int64_t pixels, const Vecs& shared, bool tests_columns = false) {
    Tile tile = StartTile(start, tests_columns);
    auto next = shared.begin();
    ForShared(0, [&](auto... which) { tile.zipped[{which...}] = *next++; });
    std::vector<Index> runs = first_pixels_;
    for (Index& run : runs) run = run + start;
    epilogue_.StartTileOfRuns(runs, pixels, channel_);
    for (int64_t vector = 0; vector < kVectors; ++vector) EmitVector(tile, vector, pixels);
    Vecs for_next = Shared(tile, pixels * width_.stride);
    epilogue_.FinishTile();
    return for_next;
  }

  // Whether the tile that starts here is whole, and loads no column of padding.
  bool IsInner(int64_t start, int64_t pixels) const {
    const int64_t last_column = (pixels - 1) * width_.stride + width_.extent() - 1;
    return start + pixels <= plan_.stretches.size && !IsPadding(InputColumn(0, start, shared_columns_)) &&
           !IsPadding(InputColumn(plan_.stretches.count - 1, start, last_column));
  }

  // Of each run of pixels that a tile at the start of the strip has.
  std::vector<Index> FirstPixels(Index image, Index output_row) const {
    if (!is_open()) return {(image * OutputHeight(task_) + output_row) * OutputWidth(task_)};
    std::vector<Index> pixels;
    for (const Index& row : depthwise::RowsFromBelow(v_, spec_, image, output_row)) {
      for (int64_t part = 0; part < plan_.stretches.count; ++part) pixels.push_back(row + v_.At(StretchStart(part)));
    }
    return pixels;
  }

  // Only the tiles at the ends test their columns:
  //
  //   | single pixels | inner tiles | whole tiles that reach the padding | single pixels |
  void EmitOpenRow(Vecs shared) {
    const int64_t pixels = plan_.schedule.tile_pixels();
    const ImageSizes::Axis sizes = spec_.images().width;
    const Size whole_tiles = FloorDivide(StretchLength(), pixels);
    const Size first_inner =
        Lesser(CeilDivide(Greater(sizes.pad_before - shared_columns_, 0), width_.stride * pixels), whole_tiles);
    const Size outputs_inside = FloorDivide(sizes.inputs + sizes.pad_before - width_.extent(), width_.stride) + 1;
    const Size end_of_inner = KeptBetween(FloorDivide(outputs_inside - StretchStart(plan_.stretches.count - 1), pixels),
                                          first_inner, whole_tiles);
    const auto emit = [&](const Size& first, const Size& end, int64_t size, bool tests_columns) {
      shared = v_.ForCarrying(v_.At(first), v_.At(end), shared, [&](Index turn, const Vecs& carried) {
        return EmitTile(turn * size, size, carried, tests_columns);
      });
    };
    emit(0, first_inner * pixels, 1, /*tests_columns=*/true);
    emit(first_inner, end_of_inner, pixels, /*tests_columns=*/false);
    emit(end_of_inner, whole_tiles, pixels, /*tests_columns=*/true);
    if (pixels > 1) emit(whole_tiles * pixels, StretchLength(), 1, /*tests_columns=*/true);
  }

  void EmitStrip(Index image, Index output_row, Index chunk) {
    channel_ = StartOf(plan_.chunks, chunk);
    first_pixels_ = FirstPixels(image, output_row);
    held_ = TileWeights(v_, plan_.dot, layout_, weights() + layout_.TileStart(Index(0), chunk), kVectors);
    rows_.clear();
    for (const IntList& bundle : plan_.bundles) {
      rows_.emplace_back();
      for (const int64_t below : bundle) {
        const Index row = output_row * height_.stride + (below - v_.At(spec_.images().height.pad_before));
        const Index offset = InputOffset(v_, spec_, image, row) + channel_;
        rows_.back().push_back(
            Select(PaddingRowBytes(spec_) != 0 ? Inside(row, v_.At(spec_.images().height.inputs)) : Condition(),
                   arguments_.operands[kConvInput] + offset, arguments_.scratch));
      }
    }
    if (plan_.schedule.hold_weights() != 0 && order_.terms == 1) held_.Hold();

    const int64_t pixels = plan_.schedule.tile_pixels();
    Tile first = StartTile(0, /*tests_columns=*/true);
    Vecs shared = Shared(first, 0);
    if (is_open()) return EmitOpenRow(shared);
    for (int64_t start = 0; start < plan_.stretches.size;) {
      int64_t inner = 0;
      while (IsInner(start + inner * pixels, pixels)) ++inner;
      shared = inner == 0 ? EmitTile(start, std::min(pixels, plan_.stretches.size - start), shared)
                          : v_.ForCarrying(0, inner, shared, [&](Index turn, const Vecs& carried) {
                              return EmitTile(turn * pixels + start, pixels, carried);
                            });
      start += std::max<int64_t>(inner, 1) * pixels;
    }
  }

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const Task& task_;
  const RegisterPlan& plan_;
  const depthwise::StepOrder order_;
  const KernelArguments& arguments_;
  const PackedLayout layout_;
  Epilogue epilogue_;
  const WindowAxis height_;
  const WindowAxis width_;
  const int64_t pixel_bytes_;
  const int64_t shared_columns_;

  // Of the strip that is being emitted.
  Index channel_;
  std::vector<Index> first_pixels_;

  std::vector<std::vector<Pointer>> rows_;
  TileWeights held_;
};

Size UnitsOfOpenImages(const KernelSpec& spec) { return depthwise::OpenBands(spec, /*channel_blocks=*/1).count(); }

Size ScratchBytes(const KernelSpec& spec) { return RoundedUp(PaddingRowBytes(spec), kAlignment); }

void Emit(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments) {
  RegisterEmitter(v, spec, arguments).Emit();
}

std::string Pack(const Layer& layer, const KernelSpec& spec) {
  const auto& plan = spec.plan_as<RegisterPlan>();
  PackingRules rules = depthwise::MakePackingRules(spec);
  rules.channel_at = [&](int64_t chunk, int64_t lane) {
    return plan.chunks.Start(chunk) + plan.ZippedChannel(lane / plan.dot.lanes, lane % plan.dot.lanes);
  };
  return PackTiles(layer, spec, LayOutWeights(spec), rules);
}

}  // namespace

extern const KernelWriter kWriter = {ScratchBytes, Emit, Pack, UnitsOfOpenImages};

}  // namespace hone::depthwise_registers
