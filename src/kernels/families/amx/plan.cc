#include "src/kernels/families/amx/plan.h"

#include <bit>

#include "src/base/text.h"

namespace hone::amx {
namespace {

// A kernel has a table with a byte for each pixel of a block.
constexpr int64_t kUsualMostBlockPixels = 4096;
constexpr int64_t kMaxBlockPixels = 1 << 20;

// The least pixel stride at which no step crosses a cache line.
int64_t AlignedStride(int64_t bytes) {
  if (bytes >= kTileRowBytes) return RoundUp(bytes, kTileRowBytes);
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(RoundUp(bytes, kTdpbusd.depth))));
}

bool Covers(const Halo& halo, const Halo& padding) {
  return halo.top >= padding.top && halo.bottom >= padding.bottom && halo.left >= padding.left &&
         halo.right >= padding.right;
}

absl::Status PlanPixels(const Task& task, const Schedule& wanted, AmxPlan& plan) {
  constexpr int64_t kGranule = 2 * kTileRows;  // One row is cut between pairs of whole tiles.
  const int64_t most = std::max<int64_t>(kUsualMostBlockPixels / (IsOneRow(task) ? kGranule : OutputWidth(task)), 1);
  plan.CutPixels(task, wanted.block_rows() == 0 ? most : std::min<int64_t>(wanted.block_rows(), most), kGranule);
  if (plan.block_pixels() > kMaxBlockPixels) return Invalid("its rows are too long for tiles");

  Schedule& s = plan.schedule;
  s.set_tile_pixels(Knob(std::min<int64_t>(wanted.tile_pixels(), plan.block_pixels())));
  s.set_grid_rows(Knob(std::min<int64_t>(wanted.grid_rows(), CeilDiv(plan.block_pixels(), s.tile_pixels()))));
  return absl::OkStatus();
}

void PlanSteps(const Task& task, const Schedule& wanted, AmxPlan& plan) {
  const Task::Axis& h = task.height();
  const Task::Axis& w = task.width();
  const int64_t inputs = task.input_channels();
  const bool one_group = task.groups() == 1;
  const bool taps_could_join = one_group && w.kernel() > 1 && w.dilation() == 1 && inputs % kTileRowBytes != 0;
  Schedule& s = plan.schedule;
  s.set_gather_windows(wanted.gather_windows() != 0 && one_group && !plan.one_row);
  s.set_align_pixels(wanted.align_pixels() != 0 && one_group && !plan.gathers() &&
                     (AlignedStride(inputs) != inputs || taps_could_join));

  const bool aligned = plan.gathers() || s.align_pixels() != 0;
  if (plan.gathers()) {
    plan.segment_length = h.kernel() * w.kernel() * inputs;
  } else {
    plan.segments_across = taps_could_join && !aligned ? 1 : w.kernel();
    plan.segments = h.kernel() * plan.segments_across;
    plan.segment_length = inputs / task.groups() * w.kernel() / plan.segments_across;
  }
  plan.pixel_bytes = aligned ? AlignedStride(plan.segment_length) : inputs;
  plan.segment_room = aligned ? plan.pixel_bytes : plan.segment_length;
  plan.segment_steps = CeilDiv(plan.segment_length, kTileRowBytes);
  const int64_t even_step = RoundUp(CeilDiv(plan.segment_length, plan.segment_steps), plan.dot.depth);
  plan.step_bytes = aligned && plan.segment_steps > 1 ? kTileRowBytes : even_step;
}

absl::Status PlanInput(const Task& task, const Schedule& wanted, AmxPlan& plan) {
  const bool could_read_in_place = plan.SourceFor(task, {plan.pixel_bytes, PaddingOf(task)}).in_place;
  plan.schedule.set_stage_input(!plan.gathers() && (wanted.stage_input() != 0 || !could_read_in_place));
  // Any plan may have to stage its input.
  const int64_t rows = plan.one_row ? 1 : InputsFor(task.height(), plan.block_rows);
  const int64_t columns = InputsFor(task.width(), plan.block_columns) + task.width().stride();
  HONE_RETURN_IF_ERROR(CheckScratch({rows, columns, AlignedStride(task.input_channels())}));
  return CheckScratch({plan.block_pixels(), plan.pixel_bytes});
}

absl::Status PlanChannels(const Task& task, const Schedule& wanted, AmxPlan& plan) {
  Schedule& s = plan.schedule;
  const int64_t outputs = task.output_channels() / task.groups();
  const int64_t vectors = std::min<int64_t>(wanted.tile_vectors(), CeilDiv(outputs, kChannelsInTile));
  if (plan.grid_rows() * vectors > kMaxGridTiles)
    return Invalid("a grid of ", plan.grid_rows(), " by ", vectors, " tiles needs too many registers");
  plan.CutChannels(task, wanted, vectors);

  const bool several_grids = plan.block_pixels() > plan.grid_rows() * plan.tile_pixels();
  s.set_channel_tiles_outer(wanted.channel_tiles_outer() != 0 && plan.tiles_per_block > 1);
  s.set_overlap_epilogue(wanted.overlap_epilogue() != 0 && (several_grids || plan.tiles_per_block > 1));
  s.set_stream_loads(wanted.stream_loads() != 0);
  s.set_prefetch_next_tile(wanted.prefetch_next_tile() != 0);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<AmxPlan>> MakeAmxPlan(const Task& task, const Isa& isa, const Schedule& wanted) {
  if (std::min({wanted.tile_pixels(), wanted.tile_vectors(), wanted.grid_rows()}) < 1 ||
      wanted.tile_pixels() > kTileRows) {
    return Invalid("its grid is empty, or a tile has more than ", kTileRows, " pixels");
  }
  auto plan = std::make_unique<AmxPlan>();
  plan->schedule.set_vector_bits(Knob(8 * kTileRowBytes));
  plan->dot = {
      .multiply = kTdpbusd, .lanes = kChannelsInTile, .depth = kTdpbusd.depth, .free_registers = isa.registers};
  HONE_RETURN_IF_ERROR(PlanPixels(task, wanted, *plan));
  PlanSteps(task, wanted, *plan);
  HONE_RETURN_IF_ERROR(PlanInput(task, wanted, *plan));
  HONE_RETURN_IF_ERROR(PlanChannels(task, wanted, *plan));
  return plan;
}

Source AmxPlan::SourceFor(const Task& task, const View& view, bool must_stage) const {
  const int64_t down = task.height().stride();
  const int64_t across = task.width().stride();
  if (gathers()) return {false, pixel_bytes, block_columns, {block_rows, block_columns, block_columns}, pixel_bytes};

  const auto with_rows_of = [&](int64_t row_pixels, bool in_place) {
    const int64_t row_places = block_rows == 1 ? block_columns : down * row_pixels / across;
    return Source{in_place, pixel_bytes, row_pixels, {block_rows, block_columns, row_places}, across * pixel_bytes};
  };
  const auto forms_lattice = [&](int64_t row_pixels) {
    return block_rows == 1 || (down * row_pixels % across == 0 && down * row_pixels / across >= block_columns);
  };
  const ViewedImages input = InputIn(task, view);
  const bool readable = task.input_layout() == Task::NHWC && task.input_type() == Task::U8 &&
                        input.pixel_stride() == pixel_bytes && segment_room >= step_bytes;
  const bool has_padding = one_row ? !view.has_halo() : Covers(view.halo, PaddingOf(task));
  if (!must_stage && schedule.stage_input() == 0 && readable && has_padding && forms_lattice(input.row_places()))
    return with_rows_of(input.row_places(), /*in_place=*/true);

  const int64_t needed = InputsFor(task.width(), block_columns);
  return with_rows_of(forms_lattice(needed) ? needed : RoundUp(needed, across), /*in_place=*/false);
}

std::optional<View> AmxPlan::WantedInputView(const Task& task) const {
  if (gathers() || schedule.stage_input() != 0) return std::nullopt;
  return View{pixel_bytes, PaddingOf(task)};
}

std::optional<Schedule> AmxPlan::ScheduleForBands(const Task& task) const {
  return WithThinBlocks(schedule, one_row ? Knob(CeilDiv(task.width().size(), 2 * kTileRows)) : 2);
}

std::vector<std::string> AmxPlan::Describe(const Task& task) const {
  const Schedule& s = schedule;
  const char* pixel = task.op() == Task::DENSE ? "row" : "pixel";
  std::vector<std::string> words = {absl::StrCat(
      "A grid of ", grid_rows(), " by ", s.tile_vectors(), " AMX tiles, each of ", Count(tile_pixels(), pixel), " by ",
      kChannelsInTile, " channels, is summed in ", Count(steps(), "step"), " of ", step_bytes, " bytes.")};
  if (tiles_per_block > 1)
    words.emplace_back(s.channel_tiles_outer() != 0
                           ? "One grid's weights stay in the cache while the input streams past."
                           : "One grid's input stays in the cache while the weights stream past.");
  words.push_back(DescribeUnits(one_row ? Count(block_pixels(), pixel) : Count(block_rows, "output row"),
                                tiles_per_block * channels.tile, channel_blocks));
  words.emplace_back(gathers()              ? "Each pixel's window is first gathered in scratch memory."
                     : s.stage_input() != 0 ? "Each block's input is first copied to scratch memory."
                                            : "The input is read in place, where the layer before can write it so.");
  if (s.align_pixels() != 0)
    words.push_back(
        absl::StrCat("Its pixels are ", pixel_bytes, " bytes apart, so that no load crosses a cache line."));
  if (s.overlap_epilogue() != 0)
    words.emplace_back("A grid's sums are requantized between the multiplies of the next.");
  if (s.stream_loads() != 0) words.emplace_back("What streams past is kept out of the L1 cache.");
  if (s.prefetch_next_tile() != 0)
    words.emplace_back(s.channel_tiles_outer() != 0
                           ? "The next grid's weights are fetched into the L2 cache meanwhile."
                           : "The next layer's weights are fetched into the L2 cache meanwhile.");
  return words;
}

}  // namespace hone::amx
