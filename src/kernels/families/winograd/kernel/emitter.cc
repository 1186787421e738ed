// conv2d by Winograd's forms.
//
//   for each unit (a band of rows by a block of channels):
//     stage the band's input rows with their padding
//     for each block of patches:
//       transform their inputs
//       for each channel tile, for each section of the input channels:
//         for each chunk of the section:
//           transform its weights, if they are compact
//           for each point, for each register tile: products[point][patch][vector] += dot(inputs, weights)
//         for each patch: sums += its products, transformed back;  after the last section, add the bias, requantize and
//         store
#include "src/kernels/families/winograd/kernel/packing.h"
#include "src/kernels/families/winograd/kernel/transforms.h"
#include "src/kernels/parts/epilogue.h"
#include "src/kernels/parts/register_tile.h"
#include "src/kernels/parts/staging.h"
#include "src/kernels/parts/units.h"
#include "src/kernels/parts/writer.h"

namespace hone::winograd {
namespace {

// Compact weights are transformed again for each block of patches. A plan for a small image has one small block, which
// would make that costly for a large one, so a kernel for open images has room for a square of at least this side.
constexpr int64_t kLeastOpenPatchesAcross = 4;
int64_t LeastPatchesAcross(const KernelSpec& spec) {
  return spec.has_open_images() && spec.plan_as<WinogradPlan>().compact() ? kLeastOpenPatchesAcross : 1;
}
int64_t MostPatches(const KernelSpec& spec) {
  return std::max(spec.plan_as<WinogradPlan>().patch_blocks.size, LeastPatchesAcross(spec) * LeastPatchesAcross(spec));
}

// With open images, no patch is moved back. Those at the lower and the right edge reach into padding, and store only
// the pixels that exist.
OpenUnits OpenUnitsOf(const KernelSpec& spec) {
  const auto& plan = spec.plan_as<WinogradPlan>();
  const int64_t patch = plan.down->patch_size();
  return {spec.images().batch,
          {spec.images().height.outputs, std::max(RoundUp(plan.bands.size, patch), LeastPatchesAcross(spec) * patch),
           patch},
          plan.channel_blocks,
          plan.schedule.channel_blocks_outer() != 0};
}

// Multiplying reads and writes the first three from start to end.
//
//   inputs     int16   [chunk][point][patch of the patch block][channel of the chunk]
//   weights    int16   [point][step of the chunk][vector]                          if they are compact
//   products   int32   [point][patch of the patch block][vector]
//   sums       int32   [patch of the patch block, if there are several sections][pixel of the patch][vector]
struct WinogradScratch {
  int64_t staged_rows;
  Size staged_columns;
  // Strides, in bytes.
  int64_t input_patch;
  int64_t input_point;
  int64_t weight_step;
  int64_t weight_point;
  int64_t vector;
  int64_t tile;  // The vectors of a channel tile.
  int64_t product_point;
  int64_t sum_patch;

  ScratchLayout layout;
  int64_t staged;
  int64_t inputs;
  int64_t weights;
  int64_t products;
  int64_t sums;
  int64_t zeros;  // What the first section adds to, in the shape of one patch's sums.
  int64_t output;

  // A transform touches every point. An odd number of lines between them spreads them over all sets of the cache.
  static int64_t PointStride(int64_t bytes) { return (CeilDiv(bytes, kAlignment) | 1) * kAlignment; }

  WinogradScratch(const KernelSpec& spec, const WinogradPlan& plan, int64_t most_patches)
      : staged_rows(InputsFor(spec.task().height(),
                              spec.has_open_images() ? OpenUnitsOf(spec).pixel_blocks.most : plan.bands.size)),
        staged_columns(InputsUnder(
            spec.task().width(),
            RoundedUp(spec.images().width.outputs, spec.has_open_images() ? plan.across->patch_size() : 1))),
        input_patch(plan.chunk_slot() * SizeOf(DType::kInt16)),
        input_point(PointStride(most_patches * input_patch)),
        weight_step(plan.tile_channels() * plan.dot.depth * SizeOf(DType::kInt16)),
        weight_point(plan.compact() ? PointStride(plan.chunk_steps() * weight_step) : plan.chunk_steps() * weight_step),
        vector(plan.dot.lanes * SizeOf(DType::kInt32)),
        tile(plan.schedule.tile_vectors() * vector),
        product_point(PointStride(most_patches * tile)),
        sum_patch(plan.patch_pixels() * tile) {
    const Task& task = spec.task();
    // The last chunk's loads run past their pixel, and meet weights of 0.
    const Size staged_bytes = staged_rows * staged_columns * task.input_channels() + plan.chunk_slot();
    staged = layout.Reserve(staged_bytes.known() ? staged_bytes : 0);
    inputs = layout.Reserve(plan.chunks * plan.points() * input_point);
    weights = layout.Reserve(plan.compact() ? plan.points() * weight_point : 0);
    products = layout.Reserve(plan.points() * product_point);
    sums = layout.Reserve((plan.sections() > 1 ? most_patches : 1) * sum_patch);
    zeros = layout.Reserve(plan.sections() > 1 ? sum_patch : 0);
    output = layout.Reserve(Epilogue::BufferBytes(task, plan.bands.size * OutputWidth(task)));
    if (!staged_bytes.known()) staged = layout.Reserve(staged_bytes);
  }
};

class WinogradEmitter {
 public:
  WinogradEmitter(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments, int64_t most_patches)
      : v_(v),
        spec_(spec),
        task_(spec.task()),
        plan_(spec.plan_as<WinogradPlan>()),
        dot_(plan_.dot),
        vectors_(plan_.schedule.tile_vectors()),
        arguments_(arguments),
        layout_(LayOutWeights(spec)),
        packed_chunk_bytes_(layout_.steps() / plan_.chunks * layout_.PanelBytes(vectors_)),
        most_patches_(most_patches),
        scratch_(spec, plan_, most_patches),
        epilogue_(v, spec, layout_, arguments, Scratch(scratch_.output)) {}

  void Emit() {
    if (plan_.sections() > 1) Clear(Scratch(scratch_.zeros), scratch_.sum_patch);
    v_.For(arguments_.begin, arguments_.end, [&](Index unit) {
      unit_ = is_open() ? OpenUnitsOf(spec_).Locate(v_, unit)
                        : LocateUnit(unit, plan_.images, plan_.bands, plan_.channel_blocks,
                                     plan_.schedule.channel_blocks_outer() != 0);
      const Index rows = is_open() ? RoundUp(unit_.items, plan_.down->patch_size()) : unit_.items;
      StagePaddedRows(v_, spec_, arguments_.operands[kConvInput], unit_.image, unit_.pixel_start,
                      {Scratch(scratch_.staged), ToDType(task_.input_type()), InputsUnder(task_.height(), rows),
                       v_.At(scratch_.staged_columns), HONE_HEADER_FIELD(arguments_, input_padding)});
      epilogue_.StartBlock(OutputPixel({0, 0}));
      ForPatchBlocks([&] {
        TransformPatchBlock();
        const Index first = unit_.channel_block * plan_.tiles_per_block;
        v_.For(first, Min(first + plan_.tiles_per_block, plan_.channel_tiles),
               [&](Index tile) { EmitChannelTile(tile); });
      });
      epilogue_.FinishBlock(plan_.bands.size * OutputWidth(task_));
    });
  }

 private:
  // An output pixel, counted from the start of its band.
  struct Pixel {
    Index row;
    Index column;
  };

  bool is_open() const { return spec_.has_open_images(); }
  Index width() const { return v_.At(spec_.images().width.outputs); }
  Index patches_across() const { return v_.At(CeilDivide(spec_.images().width.outputs, plan_.across->patch_size())); }

  // Sets `first_patch_` and `patches_` for each block of the band's patches.
  void ForPatchBlocks(const std::function<void()>& body) {
    const Index total = CeilDiv(unit_.items, plan_.down->patch_size()) * patches_across();
    const Index count = is_open() ? CeilDiv(total, most_patches_) : plan_.patch_blocks.count;
    const Index size = is_open() ? CeilDiv(total, count) : plan_.patch_blocks.size;
    v_.For(count, [&](Index block) {
      first_patch_ = is_open() ? block * size : StartOf(plan_.patch_blocks, block);
      patches_ = is_open() ? Min(total - first_patch_, size) : size;
      body();
    });
  }

  Pointer Scratch(int64_t offset) const { return arguments_.scratch + offset; }
  Pointer Inputs(Index chunk) const {
    return Scratch(scratch_.inputs) + chunk * (plan_.points() * scratch_.input_point);
  }
  VectorMatrix Points(Pointer start, int64_t stride) const {
    return VectorMatrix::Dense(start, plan_.across->points(), stride);
  }
  Index OutputPixel(Pixel pixel) const {
    return (unit_.image * v_.At(spec_.images().height.outputs) + unit_.pixel_start + pixel.row) * width() +
           pixel.column;
  }
  // Of a patch of the patch block.
  Pixel Corner(Index patch) const {
    const Index number = first_patch_ + patch;
    if (is_open()) {
      const Index row = number / patches_across();
      return {row * plan_.down->patch_size(), (number - row * patches_across()) * plan_.across->patch_size()};
    }
    const Index row = StartOf(plan_.patch_rows, number / plan_.patch_columns.count);
    return {row, StartOf(plan_.patch_columns, number % plan_.patch_columns.count)};
  }

  void Clear(Pointer start, Index bytes) {
    const Vec zeros = v_.Splat(DType::kInt32, 0, dot_.lanes);
    v_.For(bytes / scratch_.tile, [&](Index i) {
      for (int64_t vector = 0; vector < vectors_; ++vector)
        v_.Store(start + (i * scratch_.tile + vector * scratch_.vector), zeros);
    });
  }

  void TransformPatchBlock() {
    const int64_t pixel_bytes = task_.input_channels();
    const Index row_bytes = v_.At(scratch_.staged_columns * pixel_bytes);
    v_.For(patches_, [&](Index patch) {
      const Pixel corner = Corner(patch);
      const Pointer window = Scratch(scratch_.staged) + (corner.row * (task_.height().stride() * row_bytes) +
                                                         corner.column * (task_.width().stride() * pixel_bytes));
      v_.For(plan_.chunks, [&](Index chunk) {
        v_.For(plan_.chunk_slot() / plan_.transform_lanes(), [&](Index vector) {
          const Index channel = vector * plan_.transform_lanes();
          const Pointer from = window + (chunk * plan_.chunk_depth + channel);
          const Pointer to = Inputs(chunk) + (patch * scratch_.input_patch + channel * SizeOf(DType::kInt16));
          TransformInputs(v_, task_, plan_, {from, row_bytes, pixel_bytes}, Points(to, scratch_.input_point));
        });
      });
    });
  }

  void EmitChannelTile(Index tile) {
    packed_ = arguments_.operands[kConvWeights] + layout_.TileStart(Index(0), tile);
    v_.For(plan_.sections(), [&](Index section) {
      if (plan_.chunks_per_section > 1) ClearProducts();
      const Index first = section * plan_.chunks_per_section;
      const Index count = Min(plan_.chunks_per_section, plan_.chunks - first);
      v_.For(plan_.chunks_per_section == 1 ? 1 : count, [&](Index chunk) { MultiplyChunk(first + chunk); });
      v_.For(patches_, [&](Index patch) {
        const Pointer sums = Scratch(scratch_.sums) + patch * (plan_.sections() > 1 ? scratch_.sum_patch : 0);
        AddSection(section, patch, sums);
        v_.If(Equal(section, plan_.sections() - 1), [&] { FinishPatch(tile, patch, sums); });
      });
    });
  }

  void ClearProducts() {
    v_.For(plan_.points(), [&](Index point) {
      Clear(Scratch(scratch_.products) + point * scratch_.product_point, patches_ * scratch_.tile);
    });
  }

  void ExpandWeights(Pointer packed) {
    const int64_t tap_bytes = layout_.PanelBytes(vectors_);
    v_.For(plan_.chunk_steps(), [&](Index step) {
      v_.For(vectors_, [&](Index vector) {
        const Pointer from =
            packed + (step * (packed_chunk_bytes_ / plan_.chunk_steps()) + vector * layout_.PanelBytes(1));
        const Pointer to =
            Scratch(scratch_.weights) + (step * scratch_.weight_step + vector * (scratch_.weight_step / vectors_));
        std::optional<Pointer> minus_zero_points;
        if (layout_.shape().has_zero_points)
          minus_zero_points = packed_ + (vector * scratch_.vector + layout_.MinusZeroPoint(vectors_, 0));
        TransformWeights(v_, plan_, VectorMatrix::Dense(from, task_.width().kernel(), tap_bytes), minus_zero_points,
                         Points(to, scratch_.weight_point));
      });
    });
  }

  // What one register tile works on.
  struct Operands {
    Pointer inputs;
    Pointer weights;
    Pointer products;
    Pointer upcoming;  // Its share of the packed weights that come next.
  };

  int64_t turns() const { return plan_.chunk_steps() / plan_.schedule.unroll(); }
  int64_t tiles_per_point() const { return CeilDiv(most_patches_, plan_.schedule.tile_pixels()); }
  // Prefetching is spread evenly over a chunk's multiplies, since memory delivers at a steady rate.
  int64_t prefetch_bytes_per_turn() const {
    return CeilDiv(packed_chunk_bytes_, plan_.points() * tiles_per_point() * turns());
  }

  void MultiplyChunk(Index chunk) {
    const Pointer packed = packed_ + (chunk * packed_chunk_bytes_ + layout_.Panels(vectors_));
    if (plan_.compact()) ExpandWeights(packed);
    const Pointer weights = plan_.compact() ? Scratch(scratch_.weights) : packed;
    const Pointer inputs = Inputs(chunk);
    const int64_t in_use = plan_.compact() ? packed_chunk_bytes_ : scratch_.weight_point;
    const Pointer upcoming = packed + (in_use + plan_.schedule.prefetch());
    const int64_t size = plan_.schedule.tile_pixels();
    v_.For(plan_.points(), [&](Index point) {
      const auto multiply = [&](Index tile, int64_t patches) {
        const Index tiles_done = point * tiles_per_point() + tile;
        MultiplyTile(
            {.inputs = inputs + (point * scratch_.input_point + tile * (size * scratch_.input_patch)),
             .weights = weights + point * scratch_.weight_point,
             .products = Scratch(scratch_.products) + (point * scratch_.product_point + tile * (size * scratch_.tile)),
             .upcoming = upcoming + tiles_done * (turns() * prefetch_bytes_per_turn())},
            patches);
      };
      const Index whole_tiles = patches_ / size;
      v_.For(whole_tiles, [&](Index tile) { multiply(tile, size); });
      const Index left_over = patches_ % size;
      for (int64_t rest = 1; rest < size; ++rest) v_.If(Equal(left_over, rest), [&] { multiply(whole_tiles, rest); });
    });
  }

  void MultiplyTile(const Operands& operands, int64_t patches) {
    RegisterTile tile(v_, dot_, patches, vectors_);
    Vecs sums(patches * vectors_, v_.Splat(DType::kInt32, 0, dot_.lanes));
    if (plan_.chunks_per_section > 1) {
      for (int64_t i = 0; i < std::ssize(sums); ++i)
        sums[i] = v_.Load(operands.products + i * scratch_.vector, DType::kInt32, dot_.lanes);
    }
    const auto add_steps = [&](Index first, int64_t count, Vecs& carried) {
      const int64_t step_bytes = dot_.depth * SizeOf(DType::kInt16);
      const Pointer first_inputs = operands.inputs + first * step_bytes;
      const Pointer first_panel = operands.weights + first * scratch_.weight_step;
      for (int64_t step = 0; step < count; ++step) {
        std::vector<Pointer> inputs;
        for (int64_t patch = 0; patch < patches; ++patch)
          inputs.push_back(first_inputs + (patch * scratch_.input_patch + step * step_bytes));
        tile.Step(inputs, first_panel + step * scratch_.weight_step, DType::kInt16, carried);
      }
    };
    const int64_t unroll = plan_.schedule.unroll();
    sums = v_.ForCarrying(0, turns(), tile.Arrange(sums), [&](Index turn, Vecs carried) {
      if (plan_.schedule.prefetch() != 0) {
        const Pointer upcoming = operands.upcoming + turn * prefetch_bytes_per_turn();
        for (int64_t line = 0; line < prefetch_bytes_per_turn(); line += kAlignment)
          v_.Prefetch(upcoming + line, /*level=*/1);
      }
      add_steps(turn * unroll, unroll, carried);
      return carried;
    });
    add_steps(turns() * unroll, plan_.chunk_steps() % unroll, sums);
    sums = tile.ByPixel(sums);
    for (int64_t i = 0; i < std::ssize(sums); ++i) v_.Store(operands.products + i * scratch_.vector, sums[i]);
  }

  void AddSection(Index section, Index patch, Pointer sums) {
    const auto pixels = [&](Pointer start) {
      return VectorMatrix::Dense(start, plan_.across->patch_size(), scratch_.tile);
    };
    v_.For(vectors_, [&](Index vector) {
      const Index offset = vector * scratch_.vector;
      std::optional<VectorMatrix> earlier;
      if (plan_.sections() > 1) earlier = pixels(Select(Equal(section, 0), Scratch(scratch_.zeros), sums) + offset);
      const Pointer products = Scratch(scratch_.products) + (patch * scratch_.tile + offset);
      TransformOutputs(v_, plan_, Points(products, scratch_.product_point), earlier, pixels(sums + offset));
    });
  }

  void FinishPatch(Index tile, Index patch, Pointer sums) {
    const ChannelTiling tiling = ChannelTiling::Make(task_.output_channels(), plan_.tile_channels());
    const auto finish = [&](int64_t channels) { FinishChannels(Corner(patch), tile * tiling.tile, channels, sums); };
    if (tiling.rest == 0 || tiling.full_tiles == 0) return finish(tiling.rest == 0 ? tiling.tile : tiling.rest);
    v_.If(Less(tile, tiling.full_tiles), [&] { finish(tiling.tile); }, [&] { finish(tiling.rest); });
  }

  void FinishChannels(Pixel corner, Index first_channel, int64_t channels, Pointer sums) {
    const int64_t columns = plan_.across->patch_size();
    Vecs biases;
    std::vector<Epilogue::Scale> scales;
    for (int64_t vector = 0; vector < CeilDiv(channels, dot_.lanes); ++vector) {
      biases.push_back(v_.Load(packed_ + layout_.Bias(vector), DType::kInt32, dot_.lanes));
      scales.push_back(epilogue_.LoadScale(packed_, vectors_, vector));
    }
    const Index first_pixel = OutputPixel(corner);
    const auto store = [&](Index row, Index first_column, int64_t count) {
      const Pointer row_sums = sums + (row * (columns * scratch_.tile) + first_column * scratch_.tile);
      Vecs values;
      for (int64_t column = 0; column < count; ++column) {
        for (int64_t vector = 0; vector < std::ssize(biases); ++vector) {
          const Vec sum =
              v_.Load(row_sums + (column * scratch_.tile + vector * scratch_.vector), DType::kInt32, dot_.lanes);
          values.push_back(v_.Add(sum, biases[vector]));
        }
      }
      epilogue_.StartTile(first_pixel + row * width() + first_column, first_channel);
      epilogue_.AddGrid(values, scales, channels, /*lanes_per_channel=*/1);
      epilogue_.FinishTile();
    };
    const Index rows = is_open() ? Min(unit_.items - corner.row, plan_.down->patch_size()) : plan_.down->patch_size();
    const Index columns_left = is_open() ? width() - corner.column : columns;
    const auto by_pixels = [&] {
      v_.For(rows, [&](Index row) { v_.For(columns_left, [&](Index column) { store(row, column, 1); }); });
    };
    v_.If(Less(columns_left, columns), by_pixels, [&] { v_.For(rows, [&](Index row) { store(row, 0, columns); }); });
  }

  VectorBuilder& v_;
  const KernelSpec& spec_;
  const Task& task_;
  const WinogradPlan& plan_;
  const Dot& dot_;
  const int64_t vectors_;  // Of a channel tile.
  const KernelArguments& arguments_;
  const PackedLayout layout_;
  const int64_t packed_chunk_bytes_;
  const int64_t most_patches_;  // In a block.
  const WinogradScratch scratch_;
  Epilogue epilogue_;

  // Of the unit, the patch block and the channel tile that are being emitted.
  UnitPosition unit_;
  Index first_patch_;
  Index patches_;
  Pointer packed_;
};

Size UnitsOfOpenImages(const KernelSpec& spec) { return OpenUnitsOf(spec).count(); }

Size ScratchBytes(const KernelSpec& spec) {
  return WinogradScratch(spec, spec.plan_as<WinogradPlan>(), MostPatches(spec)).layout.size();
}

void Emit(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments) {
  const auto& plan = spec.plan_as<WinogradPlan>();
  const auto as_planned = [&] { WinogradEmitter(v, spec, arguments, plan.patch_blocks.size).Emit(); };
  if (MostPatches(spec) == plan.patch_blocks.size) return as_planned();
  // A few patches in the room of a large block would crowd into few of the cache's sets, so they keep their own code.
  const Size patches = CeilDivide(spec.images().height.outputs, plan.down->patch_size()) *
                       CeilDivide(spec.images().width.outputs, plan.across->patch_size());
  v.If(
      Less(plan.patch_blocks.size, v.At(patches)),
      [&] { WinogradEmitter(v, spec, arguments, MostPatches(spec)).Emit(); }, as_planned);
}

}  // namespace

extern const KernelWriter kWriter = {ScratchBytes, Emit, Pack, UnitsOfOpenImages};

}  // namespace hone::winograd
