// Where the blocked family applies, its knobs, and its defaults.

#include "src/kernels/families/blocked/plan.h"

namespace hone::blocked {
namespace {

bool Applies(const Task& task, const Isa&) { return IsBlocked(task); }

std::vector<KnobValues> Knobs(const Task& task, const Isa& isa) {
  KnobValues widths = {Schedule::kVectorBitsFieldNumber, {Knob(isa.vector_bits)}};
  if (isa.vector_bits > 256) widths.values.push_back(256);
  std::vector<KnobValues> knobs = {widths,
                                   {Schedule::kTilePixelsFieldNumber, {1, 2, 3, 4, 5, 6, 8, 10, 12, 14}},
                                   {Schedule::kTileVectorsFieldNumber, {1, 2, 3, 4, 5, 6, 8}},
                                   {Schedule::kBlockRowsFieldNumber, {0, 2, 4, 8, 16, 32}},
                                   {Schedule::kBlockChannelsFieldNumber, {0, 1, 4, 16}},
                                   {Schedule::kBlockDepthFieldNumber, {0, 64, 128, 256, 512, 1024}},
                                   {Schedule::kPrefetchFieldNumber, {0, 512, 1536, 4096}}};
  if (CanUseTiles(task, isa)) knobs.push_back(FlagKnob(Schedule::kGridRowsFieldNumber));
  return knobs;
}

// Threads share the channels, so that each reads only its part of the weights.
std::vector<Schedule> DefaultCandidates(const Task& task, const Isa& isa, int threads) {
  constexpr int64_t kMostRows = 96;
  constexpr int64_t kMostRowsOnTiles = 128;
  const int64_t weight_bytes = task.input_channels() * task.output_channels() * task.weight_bits() / 8;
  std::vector<Schedule> candidates;
  ForEachRegisterTile(isa, task.output_channels(), [&](Schedule s) {
    s.set_vector_bits(std::max(s.vector_bits(), Knob(std::min<int64_t>(isa.vector_bits, 256))));
    const int64_t tile_channels = int64_t{s.tile_vectors()} * s.vector_bits() / 32;
    const int64_t tiles = CeilDiv(task.output_channels(), tile_channels);
    const int64_t row_tiles = CeilDiv(task.width().size(), s.tile_pixels());
    s.set_block_rows(EvenBlocks(row_tiles, kMostRows / s.tile_pixels(), tiles < threads ? threads : 1));
    s.set_block_channels(EvenBlocks(tiles, tiles, threads));
    s.set_prefetch(weight_bytes > kNominalL2Bytes ? 1536 : 0);
    for (const int64_t depth : {int64_t{0}, kNominalL1Bytes / 2 / (4 * tile_channels)}) {
      s.set_block_depth(Knob(depth));
      candidates.push_back(s);
    }
    if (!CanUseTiles(task, isa)) return;
    s.set_grid_rows(1);
    s.set_block_rows(EvenBlocks(CeilDiv(task.width().size(), kTileRows), kMostRowsOnTiles / kTileRows,
                                tiles < threads ? threads : 1));
    candidates.push_back(s);
  });
  return candidates;
}

}  // namespace

extern const Family kFamily = {"blocked", Applies, Knobs, DefaultCandidates, MakeBlockedPlan};

}  // namespace hone::blocked
