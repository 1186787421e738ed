// Where depthwise in registers applies, its knobs, and its defaults.
#include "src/kernels/families/depthwise_registers/plan.h"

namespace hone::depthwise_registers {
namespace {

bool Applies(const Task& task, const Isa& isa) {
  return HasShortDepthwiseKernel(task) && IsByte(depthwise::MultiplyFor(task, isa).operand) &&
         task.input_layout() == Task::NHWC && task.output_layout() == Task::NHWC &&
         task.input_channels() == task.output_channels() && task.output_channels() >= 16;
}

std::vector<KnobValues> Knobs(const Task& task, const Isa& isa) {
  std::vector<KnobValues> knobs = depthwise::CommonKnobs(task, isa);
  knobs.insert(knobs.end(), {{Schedule::kTileVectorsFieldNumber, {kVectors}},
                             {Schedule::kRowPartsFieldNumber, {1, 2, 4}},
                             FlagKnob(Schedule::kChannelTilesOuterFieldNumber)});
  return knobs;
}

std::vector<Schedule> DefaultCandidates(const Task& task, const Isa& isa, int threads) {
  // A small image stays in the near caches while one chunk of channels after another passes over it.
  const bool small_image = task.height().size() * task.width().size() * kAlignment <= kNominalL1Bytes / 2;
  std::vector<Schedule> candidates;
  ForEachRegisterTile(isa, task.output_channels(), [&](Schedule s) {
    if (s.tile_vectors() != kVectors || s.tile_pixels() > 8) return;
    s.set_block_rows(EvenBlocks(OutputHeight(task), OutputHeight(task), threads));
    s.set_channel_tiles_outer(small_image);
    for (const uint32_t rows : {1, 2}) {
      s.set_tile_rows(rows);
      for (const uint32_t parts : {1, 2, 4}) {
        s.set_row_parts(parts);
        for (const bool hold : {false, true}) candidates.emplace_back(s).set_hold_weights(hold);
      }
    }
  });
  return candidates;
}

}  // namespace

extern const Family kFamily = {"depthwise-registers", Applies, Knobs, DefaultCandidates, MakeRegisterPlan};

}  // namespace hone::depthwise_registers
