#include "src/kernels/families/blocked/plan.h"

#include "src/base/text.h"

namespace hone::blocked {
namespace {

constexpr int64_t kLongestBlock = 256;
constexpr int64_t kPartOfLongBlock = 128;
constexpr int64_t kMaxPrefetch = 4096;

void PlanReduction(const Task& task, const Schedule& wanted, BlockedPlan& plan) {
  plan.bits = task.weight_bits();
  plan.block = task.weight_block();
  const bool can_cut = plan.block == task.input_channels() || plan.block % kPartOfLongBlock == 0;
  if (plan.block > kLongestBlock && can_cut) plan.block = kPartOfLongBlock;
  plan.blocks = CeilDiv(task.input_channels(), plan.block);
  if (wanted.block_depth() != 0 && !plan.on_bytes())
    plan.staged_blocks = std::clamp<int64_t>(wanted.block_depth() / plan.block, 1, plan.blocks);
  plan.schedule.set_block_depth(Knob(plan.staged_blocks * plan.block));
  plan.schedule.set_prefetch(Knob(std::min<int64_t>(wanted.prefetch(), kMaxPrefetch)));
}

absl::Status PlanTiles(const Task& task, const Schedule& wanted, BlockedPlan& plan) {
  Schedule& s = plan.schedule;
  plan.rows =
      Blocking::Make(task.width().size(), wanted.block_rows(), plan.on_tiles() ? kTileRows : wanted.tile_pixels());
  s.set_tile_pixels(Knob(std::min<int64_t>(wanted.tile_pixels(), plan.rows.size)));
  s.set_block_rows(plan.rows.count == 1 ? 0 : Knob(CeilDiv(plan.rows.size, plan.row_granule())));

  const int64_t vectors = std::min<int64_t>(wanted.tile_vectors(), CeilDiv(task.output_channels(), plan.dot.lanes));
  s.set_tile_vectors(Knob(vectors));
  plan.tile_channels = vectors * plan.dot.lanes;
  plan.tiles = CeilDiv(task.output_channels(), plan.tile_channels);
  const Blocking blocks = Blocking::Make(plan.tiles, wanted.block_channels());
  plan.tiles_per_block = blocks.size;
  plan.channel_blocks = CeilDiv(plan.tiles, blocks.size);
  s.set_block_channels(plan.channel_blocks == 1 ? 0 : Knob(plan.tiles_per_block));

  // Unpacking holds each vector's word, and a mask or the zero points.
  Dot beside_words = plan.dot;
  if (plan.staged_blocks == 0) beside_words.free_registers -= vectors + 1;
  return beside_words.CheckTileFits(s.tile_pixels(), vectors);
}

}  // namespace

Multiply MultiplyFor(const Task& task, const Isa& isa) {
  if (!task.rounds_input()) return kFloatMultiply;
  if (IsByte(isa.fastest_multiply_by_lane().operand)) return isa.fastest_multiply_by_lane();
  return task.weight_bits() == 4 && (isa.features & runtime::kAvx2) != 0 ? kPmaddubsw : kFloatMultiply;
}

// A block must be whole rows of a tile, and a weight less its zero point must fit a byte.
bool CanUseTiles(const Task& task, const Isa& isa) {
  const int64_t block = task.weight_block();
  return isa.has_tiles() && task.rounds_input() && task.width().size() >= kTileRows &&
         (block <= kTileRowBytes || block % kTileRowBytes == 0) &&
         (task.weight_bits() == 4 || !task.weight_zero_point());
}

absl::StatusOr<std::unique_ptr<Plan>> MakeBlockedPlan(const Task& task, const Isa& isa, const Schedule& wanted) {
  auto plan = std::make_unique<BlockedPlan>();
  HONE_ASSIGN_OR_RETURN(plan->dot, Dot::Make(isa, MultiplyFor(task, isa), wanted));
  if (wanted.vector_bits() < std::min<int64_t>(isa.vector_bits, 256)) return Invalid("its vectors are too narrow");
  plan->schedule.set_vector_bits(wanted.vector_bits());
  if (wanted.grid_rows() != 0) {
    if (!CanUseTiles(task, isa) || wanted.vector_bits() != 8 * kTileRowBytes)
      return Invalid("it cannot be multiplied on tiles");
    plan->dot.multiply = kTdpbusd;
    plan->schedule.set_grid_rows(1);
  }
  PlanReduction(task, wanted, *plan);
  HONE_RETURN_IF_ERROR(PlanTiles(task, wanted, *plan));
  HONE_RETURN_IF_ERROR(CheckScratch({plan->rows.size + plan->tile_channels, plan->blocks, plan->padded_block(), 8}));
  return plan;
}

std::vector<std::string> BlockedPlan::Describe(const Task& task) const {
  const Schedule& s = schedule;
  std::vector<std::string> words = {
      absl::StrCat("A tile of ", Count(s.tile_pixels(), "row"), " by ",
                   Count(std::min(tile_channels, task.output_channels()), "channel"), " is summed in ",
                   Count(int64_t{s.tile_pixels()} * s.tile_vectors(), "register"), " of ", s.vector_bits(), " bits."),
      staged_blocks == 0 ? absl::StrCat("The ", bits, "-bit weights are unpacked in registers.")
                         : absl::StrCat("The ", bits, "-bit weights of ", Count(s.block_depth(), "input"),
                                        " at a time are turned into float32 in scratch memory."),
      DescribeUnits(Count(rows.size, "row"), tiles_per_block * tile_channels, channel_blocks)};
  if (on_bytes()) words.emplace_back("Each block of inputs is rounded to 8 bits, and multiplied as bytes.");
  if (on_tiles()) words.push_back(absl::StrCat("AMX multiplies ", kTileRows, " rows at a time, and vectors the rest."));
  if (s.prefetch() != 0) words.push_back(absl::StrCat("Weights are prefetched ", s.prefetch(), " bytes ahead."));
  return words;
}

}  // namespace hone::blocked
