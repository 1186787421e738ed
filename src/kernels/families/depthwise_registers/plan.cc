#include "src/kernels/families/depthwise_registers/plan.h"

#include "src/base/text.h"

namespace hone::depthwise_registers {

absl::StatusOr<std::unique_ptr<Plan>> MakeRegisterPlan(const Task& task, const Isa& isa, const Schedule& wanted) {
  RegisterPlan plan;
  HONE_RETURN_IF_ERROR(plan.PlanRows(task, isa, wanted));
  const Dot& dot = plan.dot;
  const int64_t parts = AtLeastOne(wanted.row_parts());
  const int64_t chunk = dot.elements() / parts;
  if (!IsPowerOfTwoUpTo(parts, 4) || chunk < 16 || chunk > task.output_channels() || parts > OutputWidth(task))
    return Invalid("its rows and channels do not fill ", parts, " parts of a vector");
  plan.chunks = Blocking::OfSize(task.output_channels(), chunk);
  plan.stretches = {.total = OutputWidth(task), .size = CeilDiv(OutputWidth(task), parts), .count = parts};

  Schedule& s = plan.schedule;
  const int64_t rows = s.tile_rows();
  const int64_t pixels = std::min<int64_t>(wanted.tile_pixels(), plan.stretches.size);
  const int64_t tile_weights = kVectors * std::ssize(plan.uses) * task.width().kernel();
  const int64_t window_vectors = kVectors * std::ssize(plan.bundles) * ToWindow(task.width()).extent();
  // Tiles that touch padding each have code of their own.
  const int64_t edge_tiles = CeilDiv(task.width().pad_before(), pixels) + CeilDiv(task.width().pad_after(), pixels);
  if (window_vectors > 2 * dot.free_registers || 2 * rows * pixels > dot.free_registers ||
      tile_weights * pixels * (edge_tiles + 2) > 2 * kMaxUnrolledDots) {
    return Invalid("its window and tile are too large to interleave in registers");
  }
  HONE_RETURN_IF_ERROR(CheckScratch({task.width().size(), task.output_channels()}));

  s.set_tile_pixels(Knob(pixels));
  s.set_tile_vectors(kVectors);
  s.set_channel_tiles_outer(wanted.channel_tiles_outer() != 0 && plan.chunks.count > 1 && plan.bands.size > rows);
  s.set_hold_weights(wanted.hold_weights() != 0 && 2 * tile_weights <= dot.free_registers);
  s.set_row_parts(Knob(parts));
  return std::make_unique<RegisterPlan>(std::move(plan));
}

Estimate RegisterPlan::EstimateAllUnits(const Task& task) const {
  const Schedule& s = schedule;
  const WindowAxis width = ToWindow(task.width());
  const double weights = kVectors * WeightVectors(task);
  const double held = s.hold_weights() != 0 && !task.weight_zero_point() ? weights : 0;
  // That one tile hands to the next.
  const double shared_columns = Real(std::max<int64_t>(width.extent() - width.stride, 0));
  const double all_strips = Real(units() * chunks.count * strips().count);
  double zips = 0;  // For each column, with the inserts that join a vector's parts.
  double loads = 0;
  for (const IntList& bundle : bundles) {
    zips += (bundle.size() > 2 ? 8 : 6) + Real(std::ssize(bundle)) * (s.row_parts() - 1);
    loads += Real(std::ssize(bundle)) * s.row_parts();
  }

  Estimate cost = {.accumulators = Real(kVectors) * s.tile_rows() * s.tile_pixels()};
  const double chunks_at_once = s.channel_tiles_outer() != 0 ? 1 : Real(chunks.count);
  cost.tile_bytes = (weights + 8 + loads * Real(task.width().size())) * Real(dot.elements());
  cost.block_bytes = cost.tile_bytes * chunks_at_once;
  ForEachTileSize(stretches.size, s.tile_pixels(), [&](double pixels, double pixel_tiles) {
    const double tiles = all_strips * pixel_tiles;
    const double new_columns = pixels * Real(width.stride);
    const double outputs = pixels * s.tile_rows();
    // A shared column lives as four vectors throughout, and a new one as about three at a time.
    const double live_inputs = Real(std::ssize(bundles)) * (kVectors * shared_columns + 3 * new_columns);
    const double live_values = held + live_inputs + 2.5 * outputs + 3;
    const double all_loads = weights - held + 8 + new_columns * loads;
    cost.multiply += tiles * (pixels * weights / kVectorPorts + 0.5 * all_loads / kLoadPorts);
    cost.staging += tiles * (new_columns * zips / kVectorPorts + SpillCycles(live_values));
    cost.epilogue += tiles * EpilogueCycles(task, kVectors * outputs, outputs * s.row_parts());
    cost.overhead += tiles * 2;
  });
  cost.overhead += all_strips * (12 + (shared_columns * zips + held) / kVectorPorts);
  return cost;
}

LoopProfile RegisterPlan::Loops(const Task& task) const {
  LoopProfile loops = LoopsOver(task, stretches, task.output_channels(), channels());
  loops.repeated_work *= chunks.repeats();
  return loops;
}

std::vector<std::string> RegisterPlan::Describe(const Task& task) const {
  std::vector<std::string> words = DescribeTile(chunks.size, "registers");
  if (stretches.count > 1)
    words.push_back(absl::StrCat("Each vector works on ", stretches.count, " stretches of the row at once."));
  if (schedule.channel_tiles_outer() != 0)
    words.emplace_back("One chunk of channels is finished over all rows before the next.");
  words.push_back(DescribeUnits(Count(bands.size, "output row"), task.output_channels(), /*channel_blocks=*/1));
  return words;
}

}  // namespace hone::depthwise_registers
