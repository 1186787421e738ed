#include "src/kernels/families/short_sums/plan.h"

#include "src/base/text.h"

namespace hone::short_sums {
namespace {

absl::Status PlanWindows(const Task& task, const Schedule& wanted, ShortSumsPlan& plan) {
  const int64_t length = wanted.run_length();
  if (length < kTurnInputs || !IsPowerOfTwoUpTo(length, kLongestRun))
    return Invalid("a run cannot have ", length, " inputs");
  plan.depth = DepthOf(task);
  plan.schedule.set_run_length(Knob(std::min(length, PowerOfTwoFrom(plan.depth))));

  const Task::Axis& width = task.width();
  plan.segments_across = width.dilation() == 1 && task.groups() == 1 ? 1 : width.kernel();
  plan.segments = task.height().kernel() * plan.segments_across;
  plan.segment_length = plan.depth / plan.segments;
  // Low parts, high parts, and the list of the steps that have those.
  HONE_RETURN_IF_ERROR(CheckScratch({plan.pixel_tiles(), plan.schedule.tile_pixels(), plan.depth + 4 * kAlignment, 4}));
  if (plan.one_row) return absl::OkStatus();
  return CheckScratch(
      {InputsFor(task.height(), plan.block_rows), InputsFor(width, plan.block_columns), task.input_channels(), 2});
}

}  // namespace

absl::StatusOr<std::unique_ptr<Plan>> MakeShortSumsPlan(const Task& task, const Isa& isa, const Schedule& wanted) {
  auto plan = std::make_unique<ShortSumsPlan>();
  HONE_ASSIGN_OR_RETURN(plan->dot, Dot::Make(isa, *isa.short_multiply, wanted));
  if (wanted.vector_bits() < std::min<int64_t>(isa.vector_bits, 256)) return Invalid("its vectors are too narrow");
  Schedule& s = plan->schedule;
  s.set_vector_bits(wanted.vector_bits());
  plan->CutPixels(task, wanted.block_rows(), wanted.tile_pixels());
  s.set_tile_pixels(Knob(std::min<int64_t>(wanted.tile_pixels(), plan->block_pixels())));

  const int64_t outputs = task.output_channels() / task.groups();
  const int64_t vectors = std::min<int64_t>(wanted.tile_vectors(), CeilDiv(outputs, plan->dot.lanes));
  // A step's weights are held, and the pixels pass by.
  if ((s.tile_pixels() + 1) * vectors + 1 > plan->dot.free_registers)
    return Invalid("a tile of ", s.tile_pixels(), " pixels by ", vectors, " vectors needs too many registers");
  plan->CutChannels(task, wanted, vectors);
  s.set_prefetch_next_tile(wanted.prefetch_next_tile() != 0);
  HONE_RETURN_IF_ERROR(PlanWindows(task, wanted, *plan));
  return plan;
}

std::optional<Schedule> ShortSumsPlan::ScheduleForBands(const Task& task) const {
  const uint32_t most_rows = one_row ? Knob(CeilDiv(task.width().size(), schedule.tile_pixels())) : 2;
  return WithThinBlocks(schedule, most_rows);
}

std::vector<std::string> ShortSumsPlan::Describe(const Task& task) const {
  const Schedule& s = schedule;
  const char* pixel = task.op() == Task::DENSE ? "row" : "pixel";
  std::vector<std::string> words = {
      absl::StrCat("A tile of ", Count(s.tile_pixels(), pixel), " by ",
                   Count(std::min(channels.tile, task.output_channels()), "channel"), " is summed in ",
                   Count(int64_t{s.tile_pixels()} * s.tile_vectors(), "register"), " of ", s.vector_bits(), " bits."),
      absl::StrCat("Sums stay in 16 bits for up to ", s.run_length(), " inputs, or fewer where the values are large."),
      DescribeUnits(one_row ? Count(block_pixels(), pixel) : Count(block_rows, "output row"),
                    tiles_per_block * channels.tile, channel_blocks)};
  if (s.prefetch_next_tile() != 0)
    words.emplace_back("The next tile's weights are fetched into the L2 cache meanwhile.");
  return words;
}

}  // namespace hone::short_sums
