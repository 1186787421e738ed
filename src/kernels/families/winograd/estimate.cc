// What a Winograd plan costs.
#include "src/kernels/families/winograd/plan.h"

namespace hone::winograd {
namespace {

// In a model, a layer's weights come from memory when they are first read, and from L3 if L2 cannot keep them.
constexpr double kMemoryBytesPerCycle = 3;
constexpr double kL3BytesPerCycle = 12;

// A transform's operations, for so many values in and out. Those between its two passes do not all find a register.
double TransformCycles(const LinearMap& down, const LinearMap& across, const Dot& dot) {
  const int64_t loads = down.inputs() * across.inputs();
  const int64_t between = down.outputs() * across.inputs();
  const int64_t stores = down.outputs() * across.outputs();
  const int64_t spills = std::max<int64_t>(between + 4 - dot.free_registers, 0);
  return Real(GridOperations(down, across) + loads + stores + spills) / kVectorPorts;
}

// One register tile's pass over one chunk at one point.
double TileCycles(const WinogradPlan& plan, double patches) {
  const double vectors = plan.schedule.tile_vectors();
  const double sums = patches * vectors;
  const double operations = sums * Real(plan.dot.multiply.instructions);
  const double loads = patches + vectors;
  const double step =
      std::max({operations / kVectorPorts, loads / kLoadPorts, kDotLatency / Real(plan.dot.multiply.instructions),
                (operations + loads + 2.0 / plan.schedule.unroll()) / kIssueWidth});
  return Real(plan.chunk_steps()) * (step + 0.1 * loads) + sums * (plan.chunks_per_section > 1 ? 1.5 : 1) + 4;
}

// Beyond L1, these bytes cost a little even when they are streamed, and beyond L2 more.
double RevisitCycles(double bytes, double working_set) {
  if (working_set <= kNominalL1Bytes) return 0;
  return bytes / (working_set <= kNominalL2Bytes * 0.75 ? 4 * kL2BytesPerCycle : 2 * kL3BytesPerCycle);
}

}  // namespace

Estimate WinogradPlan::EstimateAllUnits(const Task& task) const {
  const double all_patch_blocks = Real(images * bands.count * patch_blocks.count);
  const double patches = Real(patch_blocks.size);
  const double vectors = schedule.tile_vectors();
  const double tile_passes = all_patch_blocks * Real(channel_tiles);

  const double input_bytes = Real(points() * chunks * chunk_slot() * 2) * patches;
  const double product_bytes = Real(points() * tile_channels() * 4) * patches;
  const double chunk_weight_bytes = Real(points() * chunk_depth * tile_channels() * 2);
  const double weight_bytes = Real(PackedWeightBytes(task));
  const double block_weight_bytes = weight_bytes / (schedule.channel_blocks_outer() != 0 ? Real(channel_blocks) : 1);
  Estimate cost = {.accumulators = schedule.tile_pixels() * vectors};
  cost.tile_bytes = product_bytes + (compact() ? chunk_weight_bytes : 0);
  cost.block_bytes = input_bytes + cost.tile_bytes + std::min(block_weight_bytes, 0.25 * kNominalL2Bytes);

  ForEachTileSize(patch_blocks.size, schedule.tile_pixels(), [&](double tile_patches, double tiles) {
    cost.multiply += tile_passes * Real(chunks * points()) * tiles * TileCycles(*this, tile_patches);
  });

  const double staged_bytes =
      Real(InputsFor(task.height(), bands.size) * InputsFor(task.width(), OutputWidth(task)) * task.input_channels());
  const double input_vectors =
      all_patch_blocks * Real(channel_blocks * chunks * chunk_slot() / transform_lanes()) * patches;
  cost.staging = Real(units()) * staged_bytes / Real(dot.lanes * 2) +
                 input_vectors * TransformCycles(down->inputs, across->inputs, dot);
  if (compact())
    cost.staging +=
        tile_passes * Real(chunks * chunk_steps()) * vectors * TransformCycles(down->weights, across->weights, dot);

  const double dividing = 2 * Real(patch_pixels()) / kVectorPorts;
  const double patch_sums = Real(patch_pixels()) * vectors;
  cost.epilogue = tile_passes * patches *
                  (Real(sections()) * vectors * (TransformCycles(down->outputs, across->outputs, dot) + dividing) +
                   EpilogueCycles(task, patch_sums, Real(patch_pixels())) + patch_sums / kVectorPorts + 10);

  cost.overhead = tile_passes * (RevisitCycles(input_bytes, cost.block_bytes) +
                                 RevisitCycles(2 * cost.tile_bytes * Real(chunks), cost.tile_bytes));
  const bool weights_stay = block_weight_bytes + input_bytes + cost.tile_bytes <= kNominalL2Bytes;
  const double fetching = weight_bytes / kMemoryBytesPerCycle +
                          (weights_stay ? 0 : (all_patch_blocks - 1) * weight_bytes / kL3BytesPerCycle);
  // Prefetching hides most of it behind the multiplies.
  cost.overhead += std::max(fetching - cost.multiply, 0.0) + 0.2 * std::min(fetching, cost.multiply);
  return cost;
}

LoopProfile WinogradPlan::Loops(const Task& task) const {
  const int64_t transforms = GridOperations(down->inputs, across->inputs) +
                             GridOperations(down->outputs, across->outputs) +
                             (compact() ? GridOperations(down->weights, across->weights) : 0);
  return {.steps = chunk_steps(),
          .run_pixels = patch_blocks.size,
          .block_pixels = bands.size * OutputWidth(task),
          .block_channels = tiles_per_block * tile_channels(),
          .channels = ChannelTiling::Make(task.output_channels(), tile_channels()),
          .repeated_work = bands.repeats() * patch_rows.repeats() * patch_columns.repeats() * patch_blocks.repeats(),
          .unrolled_steps = schedule.unroll() + chunk_steps() % schedule.unroll(),
          .other_operations = transforms};
}

}  // namespace hone::winograd
