// Where Winograd applies, its knobs, and its defaults.
#include "src/kernels/families/winograd/plan.h"

namespace hone::winograd {
namespace {

std::vector<uint32_t> PatchSizes(const Task& task, const Isa& isa) {
  std::vector<uint32_t> sizes;
  for (const uint32_t size : {2, 4}) {
    if (PatchesPay(task, isa, size)) sizes.push_back(size);
  }
  return sizes;
}

bool Applies(const Task& task, const Isa& isa) {
  const auto has_form = [](const Task::Axis& axis) {
    return axis.kernel() <= kMaxTaps && axis.stride() <= kMaxStride && axis.dilation() == 1;
  };
  return !IsFloat(task) && !IsProducts(task) && task.groups() == 1 && has_form(task.height()) &&
         has_form(task.width()) && !PatchSizes(task, isa).empty();
}

std::vector<KnobValues> Knobs(const Task& task, const Isa& isa) {
  return {VectorBitsKnob(isa, task.output_channels()),
          {Schedule::kPatchSizeFieldNumber, PatchSizes(task, isa)},
          FlagKnob(Schedule::kCompactWeightsFieldNumber),
          {Schedule::kTilePixelsFieldNumber, {1, 2, 3, 4, 5, 6, 7, 8, 12, 14}},
          {Schedule::kTileVectorsFieldNumber, {1, 2, 3, 4, 6}},
          {Schedule::kUnrollFieldNumber, {1, 2, 4, 8}},
          {Schedule::kBlockRowsFieldNumber, {0, 1, 2, 3, 4, 7, 14}},
          {Schedule::kBlockPatchesFieldNumber, {0, 6, 8, 12, 16, 18, 24, 32, 48, 64}},
          {Schedule::kBlockDepthFieldNumber, {0, 16, 32, 64, 128}},
          {Schedule::kBlockChannelsFieldNumber, {0, 2, 4, 8, 16}},
          FlagKnob(Schedule::kChannelBlocksOuterFieldNumber),
          {Schedule::kPrefetchFieldNumber, {0, 512, 2048}}};
}

// Adds the bands and patch_blocks that are worth estimating for the form and the register tile of `s`.
void AddBlockings(const Task& task, int threads, Schedule s, std::vector<Schedule>& candidates) {
  const int64_t patch_rows = CeilDiv(OutputHeight(task), s.patch_size());
  const int64_t channel_tiles = CeilDiv(task.output_channels(), s.tile_vectors() * s.vector_bits() / 32);
  for (const int64_t rows : {1, 2, 4, 8, 32}) {
    for (const uint32_t patches : {12, 24, 64}) {
      s.set_block_patches(patches);
      candidates.emplace_back(s).set_block_rows(EvenBlocks(patch_rows, rows, threads));
      if (threads == 1) continue;
      Schedule& by_channels = candidates.emplace_back(s);
      by_channels.set_block_rows(EvenBlocks(patch_rows, rows, /*threads=*/1));
      by_channels.set_block_channels(EvenBlocks(channel_tiles, channel_tiles, threads));
      by_channels.set_channel_blocks_outer(1);
    }
    if (rows >= patch_rows) break;
  }
}

std::vector<Schedule> DefaultCandidates(const Task& task, const Isa& isa, int threads) {
  std::vector<Schedule> candidates;
  const std::vector<uint32_t> patch_sizes = PatchSizes(task, isa);
  ForEachRegisterTile(isa, task.output_channels(), [&](Schedule s) {
    const bool is_only_vector = task.output_channels() <= s.vector_bits() / 32;
    const bool has_enough_sums = 4 * s.tile_pixels() * s.tile_vectors() >= isa.registers;
    if (s.tile_vectors() > 4 || (s.tile_vectors() == 1 && !is_only_vector) || !has_enough_sums) return;
    s.set_unroll(2);
    s.set_prefetch(512);
    for (const uint32_t patch_size : patch_sizes) {
      s.set_patch_size(patch_size);
      for (const uint32_t depth : {0, 16, 32, 64}) {
        s.set_compact_weights(depth != 0);
        s.set_block_depth(depth);
        AddBlockings(task, threads, s, candidates);
      }
    }
  });
  return candidates;
}

}  // namespace

extern const Family kFamily = {"winograd", Applies, Knobs, DefaultCandidates, MakeWinogradPlan, /*margin=*/1.1};

}  // namespace hone::winograd
