#include "src/kernels/families/depthwise/plan.h"

#include <set>

#include "src/base/text.h"

namespace hone::depthwise {
namespace {

constexpr int64_t kMaxTileRows = 4;

std::vector<IntList> BundleRows(const Task::Axis& height, int64_t tile_rows, int64_t depth) {
  std::set<int64_t> rows;
  for (int64_t row = 0; row < tile_rows; ++row) {
    for (int64_t tap = 0; tap < height.kernel(); ++tap) rows.insert(row * height.stride() + tap * height.dilation());
  }
  std::vector<IntList> bundles;
  for (const int64_t row : rows) {
    if (bundles.empty() || std::ssize(bundles.back()) == depth) bundles.emplace_back();
    bundles.back().push_back(row);
  }
  return bundles;
}

std::vector<DepthwisePlan::Use> FindUses(const Task::Axis& height, int64_t tile_rows,
                                         const std::vector<IntList>& bundles) {
  std::vector<DepthwisePlan::Use> uses;
  for (int64_t bundle = 0; bundle < std::ssize(bundles); ++bundle) {
    for (int64_t row = 0; row < tile_rows; ++row) {
      DepthwisePlan::Use use = {row, bundle, {}};
      for (const int64_t input_row : bundles[bundle]) {
        const int64_t below = input_row - row * height.stride();
        const bool is_tap = below >= 0 && below % height.dilation() == 0 && below / height.dilation() < height.kernel();
        use.taps.push_back(is_tap ? below / height.dilation() : -1);
      }
      if (std::ranges::max(use.taps) >= 0) uses.push_back(use);
    }
  }
  return uses;
}

}  // namespace

const Multiply& MultiplyFor(const Task& task, const Isa& isa) {
  return IsFloat(task) ? kFloatMultiply : isa.fastest_multiply_by_lane();
}

absl::Status DepthwisePlan::PlanRows(const Task& task, const Isa& isa, const Schedule& wanted) {
  HONE_ASSIGN_OR_RETURN(dot, Dot::Make(isa, MultiplyFor(task, isa), wanted));
  const int64_t rows = std::clamp<int64_t>(wanted.tile_rows(), 1, std::min(kMaxTileRows, OutputHeight(task)));
  images = task.batch();
  bands = Blocking::Make(OutputHeight(task), CeilDiv(wanted.block_rows(), rows), rows);
  bundles = BundleRows(task.height(), rows, dot.depth);
  uses = FindUses(task.height(), rows, bundles);
  schedule.set_vector_bits(wanted.vector_bits());
  schedule.set_tile_rows(Knob(rows));
  schedule.set_block_rows(bands.count == 1 ? 0 : Knob(bands.size));
  return absl::OkStatus();
}

double DepthwisePlan::WeightVectors(const Task& task) const {
  return Real(std::ssize(uses) * task.width().kernel()) * (task.weight_zero_point() && IsByte(dot.operand()) ? 2 : 1);
}

// For Arm, LLVM moves loads far ahead, which takes more registers, and a spill stores through a vector pipe.
double DepthwisePlan::SpillCycles(double live_values) const {
  constexpr double kLoadedAhead = 8;
  const double over = live_values - Real(dot.free_registers);
  return dot.multiply.is_arm() ? 6 * std::max(over + kLoadedAhead, 0.0) : 1.5 * std::max(over, 0.0);
}

LoopProfile DepthwisePlan::LoopsOver(const Task& task, const Blocking& columns, int64_t block_channels,
                                     const ChannelTiling& channels) const {
  return {.steps = CeilDiv(std::ssize(uses) * task.width().kernel(), schedule.tile_rows()),
          .run_pixels = columns.size,
          .block_pixels = columns.size * bands.size,
          .block_channels = block_channels,
          .channels = channels,
          .repeated_work = bands.repeats() * columns.repeats() * strips().repeats(),
          .unrolled_steps = 2 * task.width().kernel()};
}

std::vector<std::string> DepthwisePlan::DescribeTile(int64_t tile_channels, const char* where) const {
  std::vector<std::string> words = {absl::StrCat(
      "A tile of ", Count(schedule.tile_rows(), "row"), " by ", Count(schedule.tile_pixels(), "pixel"), " by ",
      Count(tile_channels, "channel"), " is summed in registers of ", schedule.vector_bits(), " bits.")};
  if (schedule.hold_weights() != 0) words.emplace_back("The weights stay in registers along a row.");
  words.push_back(absl::StrCat("Input rows are interleaved in ", where, ", so that one dot step takes ", dot.depth,
                               " rows of the window."));
  return words;
}

std::vector<KnobValues> CommonKnobs(const Task& task, const Isa& isa) {
  return {VectorBitsKnob(isa, task.output_channels()),
          {Schedule::kTileRowsFieldNumber, {1, 2, 3, 4}},
          {Schedule::kTilePixelsFieldNumber, {1, 2, 3, 4, 5, 6, 7, 8, 14}},
          {Schedule::kBlockRowsFieldNumber, {0, 2, 4, 8, 16, 32, 64}},
          FlagKnob(Schedule::kHoldWeightsFieldNumber)};
}

}  // namespace hone::depthwise
