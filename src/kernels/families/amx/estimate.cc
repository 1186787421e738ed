// What an AMX plan costs. The cycles of tile instructions were measured on Emerald Rapids.
#include <cmath>

#include "src/kernels/families/amx/plan.h"

namespace hone::amx {
namespace {

constexpr int64_t kShortestMultiplyCycles = 9;  // Else one for each row of its taller operand.
// For each row of a tile.
constexpr double kL1LoadCycles = 0.5;
constexpr double kL2LoadCycles = 1.2;
constexpr double kSplitLoadCycles = 1.85;
constexpr double kStoreCycles = 1;
constexpr double kConfigureCycles = 180;
// What does not set the bound still gets in the way by this share.
constexpr double kInterference = 0.1;
// For each cache line of a copy. Most are misaligned at one end or both, and the tiles wait for them.
constexpr double kCopyCycles = 5;

// For each row.
struct LoadCycles {
  double activations;
  double weights;
};

double GridCycles(const AmxPlan& plan, const LoadCycles& load, double rows, double columns) {
  const double pixels = Real(plan.tile_pixels());
  const double multiplies =
      rows * columns * Real(std::max({plan.tile_pixels(), plan.panels_per_step(), kShortestMultiplyCycles}));
  const double loads = rows * pixels * load.activations + columns * Real(plan.panels_per_step()) * load.weights;
  const double step = std::max(multiplies, loads) + kInterference * std::min(multiplies, loads);
  return Real(plan.steps()) * step + rows * columns * pixels * (kL1LoadCycles + kStoreCycles);
}

// Of the epilogue or the multiplies, whichever is less, the share that hides behind the other. In a shallow layer each
// step has a long stretch of the epilogue, and the core looks past that only if the grid is small.
double HiddenShare(const AmxPlan& plan) {
  constexpr int64_t kMostShallowSteps = 2;
  if (plan.schedule.overlap_epilogue() == 0) return 0;
  if (plan.steps() > kMostShallowSteps) return 0.5;
  return plan.grid_rows() * plan.schedule.tile_vectors() <= kMaxGridTiles / 2 ? 0.8 : 0.3;
}

bool LoadsCrossLines(const AmxPlan& plan) {
  const auto fits_lines = [](int64_t bytes) { return bytes % kTileRowBytes == 0 || kTileRowBytes % bytes == 0; };
  if (plan.segment_room == plan.pixel_bytes && fits_lines(plan.pixel_bytes)) return false;
  return plan.segment_length % kTileRowBytes != 0 || plan.pixel_bytes % kTileRowBytes != 0;
}

double CopyCycles(int64_t bytes) { return Real(CeilDiv(bytes, kTileRowBytes)) * kCopyCycles; }

// Of one block.
double StagingCycles(const AmxPlan& plan, const Task& task, const Source& source) {
  if (source.in_place) return 0;
  const int64_t inputs = task.input_channels();
  const double pixels =
      plan.one_row ? Real(plan.block_pixels())
                   : Real(InputsFor(task.height(), plan.block_rows) * InputsFor(task.width(), plan.block_columns));
  const double dense_copy = pixels * Real(inputs) / kL2BytesPerCycle;
  if (!plan.gathers()) return source.pixel_bytes == inputs ? dense_copy : pixels * CopyCycles(inputs);
  const double gathering =
      Real(plan.block_pixels() * task.height().kernel()) * CopyCycles(task.width().kernel() * inputs);
  return gathering + (PaddingOf(task) == Halo() ? 0 : dense_copy);
}

}  // namespace

Estimate AmxPlan::EstimateAllUnits(const Task& task) const {
  const Schedule& s = schedule;
  const Source source = SourceFor(task, WantedInputView(task).value_or(View()));
  const int64_t pixel_tiles = std::ssize(source.lattice.CutIntoTiles(tile_pixels()));
  const double tile_weights = Real(steps() * step_bytes * channels.tile);
  const double block_weights = tile_weights * Real(tiles_per_block);
  const double block_input = Real(source.lattice.rows * source.lattice.row_places * source.pitch);
  const double grid_input = Real(grid_rows() * tile_pixels() * steps() * step_bytes);
  const double passes = Real(images * blocks.count * task.groups());

  const bool channels_outer = s.channel_tiles_outer() != 0;
  Estimate cost = {.accumulators = Real(grid_rows() * s.tile_vectors())};
  cost.tile_bytes = channels_outer ? tile_weights : block_weights;
  cost.block_bytes = block_input + block_weights;
  const auto load_from = [](double bytes) { return bytes > kNominalL1Bytes ? kL2LoadCycles : kL1LoadCycles; };
  const LoadCycles load = {
      .activations = LoadsCrossLines(*this) ? kSplitLoadCycles : load_from(channels_outer ? block_input : grid_input),
      .weights = load_from(cost.tile_bytes)};

  ForEachTileSize(channels.channels(), channels.tile, [&](double tile_channels, double channel_tiles) {
    const double columns = std::ceil(tile_channels / kChannelsInTile);
    ForEachTileSize(pixel_tiles, grid_rows(), [&](double rows, double grids) {
      cost.multiply += passes * channel_tiles * grids * GridCycles(*this, load, rows, columns);
      cost.overhead += passes * channel_tiles * grids * 12;
    });
    const double pixels = passes * channel_tiles * Real(block_pixels());
    cost.epilogue += EpilogueCycles(task, pixels * columns, /*runs=*/pixels) + pixels * columns / kLoadPorts;
  });
  const double all_weights = tile_weights * Real(channels.tiles() * task.groups());
  cost.multiply = std::max(cost.multiply, all_weights / kL2BytesPerCycle);
  cost.epilogue -= HiddenShare(*this) * std::min(cost.epilogue, cost.multiply);
  cost.overhead += kConfigureCycles;

  const double copies = Real(images * blocks.count * (s.channel_blocks_outer() != 0 ? channel_blocks : 1));
  cost.staging = copies * StagingCycles(*this, task, source);
  if (task.weight_zero_point()) {
    const double grids = Ratio(pixel_tiles, grid_rows());
    cost.staging +=
        copies * Real(task.groups()) * (grids * GridCycles(*this, load, Real(grid_rows()), 1) + Real(block_pixels()));
  }
  return cost;
}

LoopProfile AmxPlan::Loops(const Task& task) const {
  const Source source = SourceFor(task, WantedInputView(task).value_or(View()));
  const int64_t computed = std::ssize(source.lattice.CutIntoTiles(tile_pixels())) * tile_pixels();
  return {.steps = steps(),
          .run_pixels = block_pixels(),
          .block_pixels = block_pixels(),
          .block_channels = tiles_per_block * channels.tile,
          .channels = channels,
          .repeated_work = blocks.repeats() * Ratio(computed, block_pixels()),
          .unrolled_steps = 1};
}

}  // namespace hone::amx
