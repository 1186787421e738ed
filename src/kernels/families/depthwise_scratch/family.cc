// Where depthwise in scratch memory applies, its knobs, and its defaults.
#include "src/kernels/families/depthwise_scratch/plan.h"

namespace hone::depthwise_scratch {
namespace {

bool Applies(const Task& task, const Isa&) { return HasShortDepthwiseKernel(task); }

std::vector<KnobValues> Knobs(const Task& task, const Isa& isa) {
  std::vector<KnobValues> knobs = depthwise::CommonKnobs(task, isa);
  knobs.insert(knobs.end(), {{Schedule::kTileVectorsFieldNumber, {1, 2, 3, 4}},
                             {Schedule::kBlockColumnsFieldNumber, {0, 1, 2, 4, 7, 14, 28}},
                             {Schedule::kBlockChannelsFieldNumber, {0, 1, 2, 3, 4, 6, 8, 16}},
                             FlagKnob(Schedule::kChannelBlocksOuterFieldNumber)});
  return knobs;
}

// The bundles of a block should fill half of L1, either with fewer columns or with fewer channels.
std::vector<Schedule> DefaultCandidates(const Task& task, const Isa& isa, int threads) {
  const int64_t column_bytes = task.width().stride() * task.output_channels() * 4 * CeilDiv(task.height().kernel(), 4);
  const int64_t channel_bytes = task.width().size() * 4;
  const bool copies_bands = task.input_layout() == Task::NCHW || task.output_layout() == Task::NCHW ||
                            task.output_channels() != task.groups();
  // Neighbouring bands both copy the rows between them, so a tall kernel gets tall bands.
  const int64_t copied_rows = std::max<int64_t>(8 * (task.height().kernel() - 1) / task.height().stride(), 8);
  std::vector<Schedule> candidates;
  ForEachRegisterTile(isa, task.output_channels(), [&](Schedule s) {
    if (s.tile_vectors() > 4 || s.tile_pixels() > 8) return;
    const int64_t tile_channels = int64_t{s.tile_vectors()} * s.vector_bits() / 32;
    s.set_hold_weights(1);
    s.set_block_rows(EvenBlocks(OutputHeight(task), copies_bands ? copied_rows : OutputHeight(task), threads));
    for (const uint32_t rows : {1, 2, 4}) {
      s.set_tile_rows(rows);
      candidates.emplace_back(s).set_block_columns(AtLeastOne(kNominalL1Bytes / 2 / column_bytes / s.tile_pixels()));
      candidates.emplace_back(s).set_block_channels(AtLeastOne(kNominalL1Bytes / 2 / channel_bytes / tile_channels));
    }
  });
  return candidates;
}

}  // namespace

extern const Family kFamily = {"depthwise-scratch", Applies, Knobs, DefaultCandidates, MakeScratchPlan};

}  // namespace hone::depthwise_scratch
