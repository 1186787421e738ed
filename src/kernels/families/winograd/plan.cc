#include "src/kernels/families/winograd/plan.h"

#include "src/base/text.h"
#include "src/kernels/families/winograd/exactness.h"

namespace hone::winograd {
namespace {

constexpr int64_t kMaxPoints = 128;  // The transforms are unrolled.
constexpr int64_t kMaxUnroll = 16;
constexpr int64_t kMaxPrefetch = 4096;

// A patch is no larger than the output, and an axis with nothing to save has patches of one pixel.
const Form& FormAlong(const Task::Axis& axis, int64_t patch_size, FactorsIn factors) {
  const int64_t outputs = ToWindow(axis).Outputs(axis.size());
  const int64_t size = axis.kernel() <= axis.stride() ? 1 : std::min(patch_size, PowerOfTwoUpTo(outputs));
  return FormFor(axis.kernel(), axis.stride(), size, factors);
}

int64_t Taps(const Task& task) { return task.height().kernel() * task.width().kernel(); }

void PlanPatches(const Task& task, const Schedule& wanted, WinogradPlan& plan) {
  const int64_t patch_height = plan.down->patch_size();
  plan.images = task.batch();
  plan.bands = Blocking::Make(OutputHeight(task), wanted.block_rows(), patch_height);
  plan.patch_rows = Blocking::OfSize(plan.bands.size, patch_height);
  plan.patch_columns = Blocking::OfSize(OutputWidth(task), plan.across->patch_size());
  plan.patch_blocks = Blocking::Make(plan.patch_rows.count * plan.patch_columns.count, wanted.block_patches());
  Schedule& s = plan.schedule;
  s.set_block_rows(plan.bands.count == 1 ? 0 : Knob(plan.patch_rows.count));
  s.set_block_patches(plan.patch_blocks.count == 1 ? 0 : Knob(plan.patch_blocks.size));
  s.set_tile_pixels(Knob(std::min<int64_t>(wanted.tile_pixels(), plan.patch_blocks.size)));
}

void PlanDepth(const Task& task, const Schedule& wanted, WinogradPlan& plan) {
  const int64_t step = plan.dot.depth;
  const int64_t exact_steps = ExactDepth(task, *plan.down, *plan.across) / step;
  const auto even_chunk_depth = [&](int64_t most_steps) {
    return RoundUp(Blocking::Make(task.input_channels(), most_steps, step).size, step);
  };
  const int64_t deepest = even_chunk_depth(exact_steps);
  plan.chunk_depth = wanted.block_depth() == 0
                         ? deepest
                         : even_chunk_depth(std::clamp<int64_t>(wanted.block_depth() / step, 1, exact_steps));
  plan.chunks = CeilDiv(task.input_channels(), plan.chunk_depth);
  plan.chunks_per_section = std::min(exact_steps / plan.chunk_steps(), plan.chunks);
  plan.schedule.set_block_depth(plan.chunk_depth == deepest ? 0 : Knob(plan.chunk_depth));
}

absl::Status PlanChannels(const Task& task, const Schedule& wanted, WinogradPlan& plan) {
  Schedule& s = plan.schedule;
  s.set_tile_vectors(Knob(std::min<int64_t>(wanted.tile_vectors(), CeilDiv(task.output_channels(), plan.dot.lanes))));
  plan.channel_tiles = CeilDiv(task.output_channels(), plan.tile_channels());
  // An NCHW output is transposed a band at a time, with all its channels.
  const Blocking blocks =
      Blocking::Make(plan.channel_tiles, task.output_layout() == Task::NCHW ? 0 : wanted.block_channels());
  plan.tiles_per_block = blocks.size;
  plan.channel_blocks = blocks.count;
  s.set_block_channels(plan.channel_blocks == 1 ? 0 : Knob(plan.tiles_per_block));
  s.set_channel_blocks_outer(wanted.channel_blocks_outer() != 0 && plan.channel_blocks > 1 &&
                             plan.images * plan.bands.count > 1);
  return plan.dot.CheckTileFits(s.tile_pixels(), s.tile_vectors());
}

void PlanReductionLoop(const Schedule& wanted, WinogradPlan& plan) {
  Schedule& s = plan.schedule;
  const int64_t most_unroll = std::min(kMaxUnroll, kMaxUnrolledDots / (int64_t{s.tile_pixels()} * s.tile_vectors()));
  const int64_t unroll = std::clamp<int64_t>(wanted.unroll(), 1, most_unroll);
  // A loop of one turn, and the steps left over, are the whole chunk unrolled.
  s.set_unroll(Knob(2 * unroll > plan.chunk_steps() ? std::min(plan.chunk_steps(), most_unroll) : unroll));
  s.set_prefetch(Knob(std::min<int64_t>(wanted.prefetch(), kMaxPrefetch)));
}

absl::Status CheckSizes(const Task& task, const WinogradPlan& plan) {
  HONE_RETURN_IF_ERROR(CheckScratch(
      {InputsFor(task.height(), plan.bands.size), InputsFor(task.width(), OutputWidth(task)), task.input_channels()}));
  HONE_RETURN_IF_ERROR(CheckScratch({plan.points(), plan.patch_blocks.size, plan.chunks, plan.chunk_slot(), 2}));
  HONE_RETURN_IF_ERROR(CheckScratch({plan.points(), plan.patch_blocks.size, plan.tile_channels(), 4}));
  if (plan.PackedWeightBytes(task) > kMaxTensorBytes) return Invalid("its transformed weights would be too large");
  return absl::OkStatus();
}

}  // namespace

bool PatchesPay(const Task& task, const Isa& isa, int64_t patch_size) {
  const Form& down = FormAlong(task.height(), patch_size, FactorsIn::kWeights);
  const Form& across = FormAlong(task.width(), patch_size, FactorsIn::kWeights);
  const int64_t points = down.points() * across.points();
  return points <= kMaxPoints && points < down.patch_size() * across.patch_size() * Taps(task) &&
         ExactDepth(task, down, across) >= isa.int16_multiply().depth;
}

absl::StatusOr<std::unique_ptr<Plan>> MakeWinogradPlan(const Task& task, const Isa& isa, const Schedule& wanted) {
  if ((wanted.patch_size() != 2 && wanted.patch_size() != 4) || !PatchesPay(task, isa, wanted.patch_size()))
    return Invalid("it has no Winograd form with a patch_size of ", wanted.patch_size());
  WinogradPlan plan;
  HONE_ASSIGN_OR_RETURN(plan.dot, Dot::Make(isa, isa.int16_multiply(), wanted));
  const FactorsIn factors = wanted.compact_weights() != 0 ? FactorsIn::kOutputs : FactorsIn::kWeights;
  plan.down = &FormAlong(task.height(), wanted.patch_size(), factors);
  plan.across = &FormAlong(task.width(), wanted.patch_size(), factors);
  plan.schedule.set_vector_bits(wanted.vector_bits());
  plan.schedule.set_patch_size(Knob(std::max(plan.down->patch_size(), plan.across->patch_size())));
  plan.schedule.set_compact_weights(wanted.compact_weights() != 0);
  PlanPatches(task, wanted, plan);
  PlanDepth(task, wanted, plan);
  HONE_RETURN_IF_ERROR(PlanChannels(task, wanted, plan));
  PlanReductionLoop(wanted, plan);
  HONE_RETURN_IF_ERROR(CheckSizes(task, plan));
  return std::make_unique<WinogradPlan>(std::move(plan));
}

std::string WinogradPlan::algorithm() const {
  return absl::StrCat("winograd-", schedule.patch_size(), compact() ? "-compact" : "");
}

bool WinogradPlan::WritesOnce() const {
  return !bands.overlaps() && !patch_rows.overlaps() && !patch_columns.overlaps() && !patch_blocks.overlaps();
}

int64_t WinogradPlan::PackedWeightBytes(const Task& task) const {
  return channel_tiles * tile_channels() * chunks * chunk_depth * (compact() ? Taps(task) : 2 * points());
}

int64_t WinogradPlan::ExtraWeightBytes(const Task& task) const {
  return compact() ? 0 : PackedWeightBytes(task) - Macs(task) / OutputPixels(task);
}

double WinogradPlan::MultiplyShare(const Task& task) const {
  return Real(images * bands.count * patch_blocks.count * patch_blocks.size) * Real(points()) /
         Real(OutputPixels(task) * Taps(task));
}

std::vector<std::string> WinogradPlan::Describe(const Task& task) const {
  const Schedule& s = schedule;
  std::vector<std::string> words = {
      absl::StrCat("Winograd's form makes a patch of ", down->patch_size(), " by ", across->patch_size(),
                   " pixels with ", points(), " multiplies in place of ", patch_pixels() * Taps(task),
                   ", and gives the same bytes."),
      absl::StrCat("The inputs of ", patch_blocks.size, patch_blocks.size == 1 ? " patch" : " patches",
                   " are transformed at a time."),
      absl::StrCat("A tile of ", s.tile_pixels(), " of them by ", Count(tile_channels(), "channel"), " is summed in ",
                   Count(int64_t{s.tile_pixels()} * s.tile_vectors(), "register"), " of ", s.vector_bits(),
                   " bits, over ", Count(chunk_depth, "input channel"), " at a time.")};
  if (sections() > 1)
    words.push_back(absl::StrCat("The sum is taken in ", sections(), " sections, which keeps it exact."));
  words.emplace_back(compact() ? "The weights stay bytes, and are transformed as they are needed."
                               : "The weights are transformed when the model is built, which makes them larger.");
  words.push_back(DescribeUnits(Count(bands.size, "output row"), tiles_per_block * tile_channels(), channel_blocks));
  if (s.prefetch() != 0) words.emplace_back("The next weights are prefetched meanwhile.");
  return words;
}

}  // namespace hone::winograd
