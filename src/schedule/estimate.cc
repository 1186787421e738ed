#include "src/schedule/estimate.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

// The nominal core.
constexpr double kVectorPorts = 2;
constexpr double kLoadPorts = 2;
constexpr double kIssueWidth = 5;
constexpr double kDotLatency = 5;
constexpr double kL2BytesPerCycle = 32;
// Of a vector operation: widening a panel mostly runs on a port that multiplying leaves free.
constexpr double kWideningCost = 0.3;

// Two shuffles and an addition make one vector of two whose channels take two lanes each.
constexpr double kJoinOperations = 3;

double Real(int64_t value) { return static_cast<double>(value); }

// Calls visit(size, count) for the whole tiles of `total` and for the smaller one that remains.
template <typename Visit>
void ForEachTileSize(int64_t total, int64_t tile, Visit visit) {
  if (total >= tile) visit(Real(tile), Real(total / tile));
  if (total % tile > 0) visit(Real(total % tile), 1.0);
}

// Results are narrowed four vectors at a time, and each run of adjacent bytes is one store.
double TailCycles(const Task& task, double accumulators, double runs) {
  const double groups = std::ceil(accumulators / 4);
  const double per_vector = task.residual_type() != Task::NONE ? 12 : 3;
  return (accumulators * per_vector + groups * 6 + std::max(runs - groups, 0.0)) / kVectorPorts;
}

Estimate EstimatePlan(const Task& task, const GemmPlan& plan) {
  const Schedule& s = plan.schedule;
  const Dot& dot = plan.dot;
  const double operand_bytes = Real(SizeOf(dot.operand));
  const double vector_bytes = Real(dot.elements()) * (IsFloat(task) ? 4 : 1);
  const double tile_weights = Real(plan.steps()) * s.tile_vectors() * vector_bytes;
  const double block_input = Real(plan.staged_rows * plan.staged_columns * task.input_channels()) * operand_bytes;
  const double blocks = Real(plan.images * plan.blocks.count);

  Estimate cost = {.accumulators = Real(int64_t{s.tile_pixels()} * s.tile_vectors())};
  cost.tile_bytes = s.channel_tiles_outer() != 0 ? tile_weights : tile_weights * Real(plan.tiles_per_block);
  cost.block_bytes = block_input + tile_weights * Real(plan.tiles_per_block);
  const double runs = blocks * Real(task.groups()) * Ratio(plan.block_pixels(), plan.run_pixels());
  ForEachTileSize(plan.run_pixels(), s.tile_pixels(), [&](double pixels, double pixel_tiles) {
    ForEachTileSize(
        task.output_channels() / task.groups(), plan.channels.tile, [&](double channels, double channel_tiles) {
          const double vectors = std::ceil(channels / Real(dot.lanes));
          const double tiles = runs * pixel_tiles * channel_tiles;
          const double operations =
              std::ceil(pixels / Real(dot.pixels)) * Real(dot.pixels) * vectors * Real(dot.instructions) +
              (dot.operand == DType::kInt16 ? kWideningCost * vectors : 0);
          const double streaming = cost.tile_bytes > kNominalL1Bytes ? vectors * vector_bytes / kL2BytesPerCycle : 0;
          const double bound = std::max({operations / kVectorPorts, (pixels + vectors) / kLoadPorts,
                                         kDotLatency / Real(dot.instructions),
                                         (operations + pixels + vectors + 2.0 / s.unroll()) / kIssueWidth, streaming});
          cost.multiply += tiles * Real(plan.steps()) * (bound + 0.05 * (pixels + vectors) + 0.05 * streaming);
          const double results = std::ceil(pixels * vectors / Real(dot.spread));
          cost.tail += tiles * (TailCycles(task, results, channels == Real(task.output_channels()) ? 0 : pixels) +
                                kJoinOperations * (pixels * vectors - results) / kVectorPorts);
          const double addressing = (plan.checks_bounds ? 2 * Real(plan.segments) : 0) + (s.cross_rows() != 0 ? 2 : 0);
          cost.overhead += tiles * (8 + Real(plan.segments) + pixels * addressing);
        });
  });
  const double passes = blocks * (s.channel_blocks_outer() != 0 ? Real(plan.channel_blocks) : 1);
  if (plan.staged) cost.staging = passes * block_input / Real(dot.sum_lanes() * 2);
  if (task.weight_zero_point())
    cost.staging +=
        passes * Real(plan.block_pixels() * task.groups()) * (4 + Ratio(plan.steps() * dot.spread, dot.sum_lanes()));
  return cost;
}

// Weight vectors for each vector of channels.
double WeightsOf(const Task& task, const DepthwisePlan& plan) {
  return Real(std::ssize(plan.uses) * task.width().kernel()) *
         (task.weight_zero_point() && plan.dot.depth == 4 ? 2 : 1);
}

// Each value that finds no register is stored and loaded again.
double SpillCycles(double live, const Dot& dot) { return 1.5 * std::max(live - Real(dot.free_registers), 0.0); }

Estimate EstimateInRegisters(const Task& task, const DepthwisePlan& plan) {
  const Schedule& s = plan.schedule;
  const WindowAxis width = ToWindow(task.width());
  const double weights = 4 * WeightsOf(task, plan);
  const double held = s.hold_weights() != 0 && !task.weight_zero_point() ? weights : 0;
  const double shared = Real(std::max<int64_t>(width.extent() - width.stride, 0));
  const double strips = Real(plan.units() * plan.chunks.count * CeilDiv(plan.bands.size, s.tile_rows()));
  double zips = 0;  // For each column, with the inserts that join a vector's parts.
  double loads = 0;
  for (const Shape& bundle : plan.bundles) {
    zips += (bundle.size() > 2 ? 8 : 6) + Real(std::ssize(bundle)) * (s.row_parts() - 1);
    loads += Real(std::ssize(bundle)) * s.row_parts();
  }

  Estimate cost = {.accumulators = 4.0 * s.tile_rows() * s.tile_pixels()};
  const double chunks_at_once = s.channel_tiles_outer() != 0 ? 1 : Real(plan.chunks.count);
  cost.tile_bytes = (weights + 8 + loads * Real(plan.span)) * Real(plan.dot.elements());
  cost.block_bytes = cost.tile_bytes * chunks_at_once;
  ForEachTileSize(plan.columns.size, s.tile_pixels(), [&](double pixels, double pixel_tiles) {
    const double tiles = strips * pixel_tiles;
    const double columns = pixels * Real(width.stride);
    const double outputs = pixels * s.tile_rows();
    const double live = held + Real(std::ssize(plan.bundles)) * (4 * shared + 3 * columns) + 2.5 * outputs + 3;
    cost.multiply +=
        tiles * (pixels * weights / kVectorPorts + 0.5 * (weights - held + 8 + columns * loads) / kLoadPorts);
    cost.staging += tiles * (columns * zips / kVectorPorts + SpillCycles(live, plan.dot));
    cost.tail += tiles * TailCycles(task, 4 * outputs, outputs * s.row_parts());
    cost.overhead += tiles * 2;
  });
  cost.overhead += strips * (12 + (shared * zips + held) / kVectorPorts);
  return cost;
}

Estimate EstimatePlan(const Task& task, const DepthwisePlan& plan) {
  if (plan.in_registers()) return EstimateInRegisters(task, plan);
  const Schedule& s = plan.schedule;
  const Dot& dot = plan.dot;
  const double rows = s.tile_rows();
  const double bundles = Real(std::ssize(plan.bundles));
  const double weights = WeightsOf(task, plan);
  const double strips = Real(plan.units() * plan.columns.count * CeilDiv(plan.bands.size, s.tile_rows()));

  Estimate cost = {.accumulators = rows * s.tile_pixels() * s.tile_vectors()};
  cost.tile_bytes = bundles * Real(plan.span * plan.block_channels * 4);
  cost.block_bytes = cost.tile_bytes * 1.5 + (weights + 2) * Real(plan.block_channels * 4);
  ForEachTileSize(plan.columns.size, s.tile_pixels(), [&](double pixels, double pixel_tiles) {
    ForEachTileSize(plan.block_channels, plan.channels.tile, [&](double channels, double channel_tiles) {
      const double vectors = std::ceil(channels / Real(dot.lanes));
      const double tiles = strips * pixel_tiles * channel_tiles;
      const double taps = Real(task.width().kernel());
      const double columns =
          std::min((pixels - 1) * Real(task.width().stride()) + Real(ToWindow(task.width()).extent()), pixels * taps);
      const double loads = vectors * (bundles * columns + (s.hold_weights() != 0 ? 0 : weights + 2));
      cost.multiply +=
          tiles * (vectors * pixels * weights * Real(dot.instructions) / kVectorPorts + 0.5 * loads / kLoadPorts);
      cost.tail += tiles * TailCycles(task, rows * pixels * vectors,
                                      channels == Real(task.output_channels()) ? rows : rows * pixels);
      cost.overhead += tiles * (3 + vectors * SpillCycles(rows * pixels + std::min(weights, 2 * pixels) + 2, dot) * 2);
    });
  });
  const int64_t chunk = std::max<int64_t>(dot.elements(), 16);
  const int64_t chunks = plan.channel_blocks == 1 ? CeilDiv(plan.span * plan.block_channels, chunk)
                                                  : plan.span * CeilDiv(plan.block_channels, chunk);
  cost.staging =
      strips * bundles * Real(chunks * chunk) / Real(dot.lanes) * (cost.block_bytes > kNominalL1Bytes ? 5 : 3);
  cost.overhead += strips * (30 + Real(plan.channels.tiles()) *
                                      (8 + (s.hold_weights() != 0 ? weights * s.tile_vectors() / kLoadPorts : 0)));
  return cost;
}

}  // namespace

int UsefulThreads(const Task& task, int threads) {
  // Waking a thread and moving its data take about as long as this much work.
  const int64_t worth_a_thread = task.op() == Task::DEPTHWISE ? 40'000 : task.op() == Task::DENSE ? 100'000 : 400'000;
  return static_cast<int>(std::clamp<int64_t>(Macs(task) / worth_a_thread, 1, threads));
}

Estimate EstimateCost(const Task& task, const Plan& plan, int threads) {
  Estimate cost = std::visit([&](const auto& kind) { return EstimatePlan(task, kind); }, plan);
  cost.share = Ratio(CeilDiv(UnitsOf(plan), UsefulThreads(task, threads)), UnitsOf(plan));
  return cost;
}

}  // namespace hone
