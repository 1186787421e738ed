#include "tuner/features.h"

#include <cmath>

namespace hone {
namespace {

double Log2(double value) { return std::log2(std::max(value, 1e-6)); }
double Log2(int64_t value) { return Log2(static_cast<double>(value)); }

}  // namespace

Featurizer::Featurizer(Task task, const Isa& isa, int threads, v1::Machine machine, const Schedule& baseline)
    : task_(std::move(task)),
      isa_(&isa),
      threads_(threads),
      machine_(std::move(machine)),
      baseline_cycles_(PlanOf(baseline)->EstimateCost(task_, threads).cycles()),
      identity_(std::hash<std::string>()(absl::StrCat(Key(task_), " ", isa.name, " ", threads, " ", machine_.cpu()))) {}

double Featurizer::EstimatedRelative(const Features& features) { return std::exp2(features[0]); }

double Featurizer::TrialCost(const Features& features) {
  constexpr double kOperationsThatDoubleIt = 150;
  return 1 + features.back() / kOperationsThatDoubleIt;
}

PlanPtr Featurizer::PlanOf(const Schedule& schedule) const {
  const absl::StatusOr<PlanPtr> plan = MakePlan(task_, *isa_, schedule);
  HONE_CHECK(plan.ok());
  return *plan;
}

Described Featurizer::Describe(const Schedule& s) const {
  const PlanPtr plan = PlanOf(s);
  const Estimate cost = plan->EstimateCost(task_, threads_);
  const LoopProfile loops = plan->Loops(task_);
  const double multiply_time = plan->MultiplyShare(task_) * isa_->fastest_multiply().rate() / plan->dot.multiply.rate();
  const int64_t lanes = plan->dot.lanes;
  const int64_t channels = loops.channels.channels();
  const int64_t pixels = OutputPixels(task_);
  const int64_t input_bytes = task_.batch() * task_.height().size() * task_.width().size() * task_.input_channels();
  const auto l1 = static_cast<double>(machine_.l1_bytes() > 0 ? machine_.l1_bytes() : kNominalL1Bytes);
  const auto l2 = static_cast<double>(machine_.l2_bytes() > 0 ? machine_.l2_bytes() : kNominalL2Bytes);
  const int64_t weight_bytes = Macs(task_) / pixels;

  Features features{};
  size_t next = 0;
  const auto add = [&](auto... values) { ((features.at(next++) = static_cast<float>(values)), ...); };
  // The estimate, and what it is made of.
  add(Log2(cost.cycles() / baseline_cycles_), cost.multiply / baseline_cycles_, cost.epilogue / baseline_cycles_,
      cost.staging / baseline_cycles_, cost.overhead / baseline_cycles_, cost.share);
  // The task and the ISA.
  add(task_.op() == Task::DEPTHWISE, Log2(pixels), Log2(OutputWidth(task_)), Log2(task_.input_channels()),
      Log2(task_.output_channels()), task_.height().kernel() * task_.width().kernel(), task_.width().stride(),
      task_.weight_zero_point(), task_.residual_type() != Task::NONE, plan->dot.multiply.depth, isa_->registers);
  // The algorithm, and every knob.
  add(plan->schedule.algorithm(), multiply_time, Real(plan->ExtraWeightBytes(task_)) / l2);
  for (int field = 1; field <= kKnobs; ++field) add(GetKnob(s, field));
  // Registers, lanes and edges.
  add(cost.accumulators / static_cast<double>(isa_->registers), static_cast<int64_t>(cost.accumulators) % 4,
      cost.accumulators / (s.tile_pixels() + s.tile_vectors()), Ratio(channels, RoundUp(channels, lanes)),
      Ratio(loops.run_pixels % s.tile_pixels(), loops.run_pixels), Ratio(loops.channels.rest, channels),
      loops.repeated_work, loops.channels.tile % kAlignment == 0, loops.channels.tiles(), Log2(loops.steps),
      Log2(cost.accumulators * std::max(s.unroll(), 1U)), s.unroll() >= loops.steps);
  // Working sets.
  add(Log2(cost.tile_bytes / l1), Log2(cost.block_bytes / l1), Log2(cost.block_bytes / l2), Log2(loops.block_pixels),
      Ratio(loops.block_channels, task_.output_channels()), Log2(static_cast<double>(weight_bytes) / l2),
      Log2(static_cast<double>(input_bytes + pixels * task_.output_channels()) / l2), Log2(plan->units()));
  // The size of the code, in vector operations. Each kind of edge has a tile of its own.
  const int64_t tiles = int64_t{loops.run_pixels % s.tile_pixels() > 0 ? 2 : 1} * (loops.channels.rest > 0 ? 2 : 1);
  add(cost.accumulators *
          static_cast<double>((loops.unrolled_steps + (task_.residual_type() == Task::NONE ? 3 : 10)) * (1 + tiles)) /
          2 +
      Real(loops.other_operations) / 2);
  HONE_CHECK(next == features.size());
  return {s, plan->algorithm(), features, multiply_time};
}

}  // namespace hone
