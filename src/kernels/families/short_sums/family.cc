// Where short sums apply, their knobs, and their defaults.

#include "src/kernels/families/short_sums/plan.h"

namespace hone::short_sums {
namespace {

bool Applies(const Task& task, const Isa& isa) {
  return isa.short_multiply != nullptr && !IsFloat(task) && !IsProducts(task) && !HasShortDepthwiseKernel(task) &&
         DepthOf(task) >= kTurnInputs;
}

std::vector<KnobValues> Knobs(const Task& task, const Isa& isa) {
  const int64_t channels = task.output_channels() / task.groups();
  KnobValues widths = {Schedule::kVectorBitsFieldNumber, {Knob(isa.vector_bits)}};
  if (isa.vector_bits > 256 && channels % (isa.vector_bits / 32) != 0) widths.values.push_back(256);
  return {widths,
          {Schedule::kTilePixelsFieldNumber, {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 14}},
          {Schedule::kTileVectorsFieldNumber, {1, 2, 3, 4, 6}},
          {Schedule::kRunLengthFieldNumber, {16, 32, 64, 128, 256}},
          {Schedule::kBlockRowsFieldNumber, {0, 1, 2, 3, 4, 7, 11, 14, 28, 64, 256}},
          {Schedule::kBlockChannelsFieldNumber, {0, 1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96}},
          FlagKnob(Schedule::kChannelBlocksOuterFieldNumber),
          FlagKnob(Schedule::kPrefetchNextTileFieldNumber)};
}

// Sets the blocks around the register tile of `s`.
void AddCandidates(const Task& task, int threads, Schedule s, std::vector<Schedule>& candidates) {
  const bool one_row = IsOneRow(task);
  const int64_t weight_bytes = DepthOf(task) * task.output_channels();
  const int64_t rows = one_row ? CeilDiv(OutputPixels(task), s.tile_pixels()) : OutputHeight(task);
  const int64_t row_bytes = DepthOf(task) * (one_row ? s.tile_pixels() : OutputWidth(task));
  const int64_t tiles = CeilDiv(task.output_channels() / task.groups(), s.tile_vectors() * s.vector_bits() / 32);
  // Threads that share out the channels each stage all the input, and those that share out the pixels each fetch all
  // the weights.
  const bool split_channels = threads > 1 && weight_bytes > 8 * row_bytes * rows && tiles >= threads;
  s.set_block_channels(split_channels ? EvenBlocks(tiles, tiles, threads) : 0);
  s.set_channel_blocks_outer(split_channels);
  s.set_prefetch_next_tile(weight_bytes > kNominalL2Bytes / 4);
  for (const int64_t cache_bytes : {kNominalL1Bytes / 2, kNominalL2Bytes / 8, kNominalL2Bytes / 2}) {
    s.set_block_rows(EvenBlocks(rows, cache_bytes / row_bytes, split_channels ? 1 : threads));
    candidates.push_back(s);
  }
}

std::vector<Schedule> DefaultCandidates(const Task& task, const Isa& isa, int threads) {
  std::vector<Schedule> candidates;
  ForEachRegisterTile(isa, task.output_channels() / task.groups(), [&](Schedule s) {
    s.set_run_length(128);
    AddCandidates(task, threads, s, candidates);
  });
  return candidates;
}

}  // namespace

// The margin is for inputs that spread more widely than the estimate takes them to.
extern const Family kFamily = {"short-sums", Applies, Knobs, DefaultCandidates, MakeShortSumsPlan, /*margin=*/1.1};

}  // namespace hone::short_sums
