#include "src/schedule/plan.h"

#include <algorithm>
#include <set>

namespace hone {
namespace {

constexpr int64_t kMaxDepthwiseKernelRows = 32;
constexpr int64_t kMaxDepthwiseRows = 4;
constexpr int64_t kMaxUnrolledDots = 320;
constexpr int64_t kMaxPrefetch = 4096;
constexpr int64_t kMaxScratchBytes = int64_t{1} << 31;

uint32_t Knob(int64_t value) { return static_cast<uint32_t>(value); }
bool IsPowerOfTwoUpTo(int64_t value, int64_t limit) { return value <= limit && (value & (value - 1)) == 0; }
bool IsPadded(const Task::Axis& axis) { return axis.pad_before() + axis.pad_after() > 0; }
int64_t InputsFor(const Task::Axis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride() + ToWindow(axis).extent();
}

absl::Status CheckScratch(const Shape& sizes) {
  double bytes = 1;
  for (const int64_t size : sizes) bytes *= static_cast<double>(size);
  return bytes < kMaxScratchBytes ? absl::OkStatus() : Invalid("its scratch memory would be too large");
}

absl::Status PlanGemmPixels(const Task& task, const Schedule& wanted, GemmPlan& plan) {
  const Task::Axis& h = task.height();
  const Task::Axis& w = task.width();
  const bool padded = IsPadded(h) || IsPadded(w);
  plan.one_row = h.kernel() * w.kernel() * h.stride() * w.stride() == 1 && !padded &&
                 task.input_layout() == Task::NHWC && task.output_layout() == Task::NHWC;
  if (plan.one_row) {
    plan.blocks = Blocking::Make(task.batch() * h.size() * w.size(), wanted.block_rows(), wanted.tile_pixels());
    plan.block_columns = plan.blocks.size;
  } else {
    plan.blocks = Blocking::Make(OutputHeight(task), wanted.block_rows());
    plan.images = task.batch();
    plan.block_rows = plan.blocks.size;
    plan.block_columns = OutputWidth(task);
  }
  Schedule& s = plan.schedule;
  s.set_block_rows(plan.blocks.count == 1 ? 0
                                          : Knob(CeilDiv(plan.blocks.size, plan.one_row ? wanted.tile_pixels() : 1)));
  s.set_cross_rows(wanted.cross_rows() != 0 && plan.block_rows > 1 && plan.block_columns % wanted.tile_pixels() != 0);
  s.set_tile_pixels(Knob(std::min<int64_t>(wanted.tile_pixels(), plan.run_pixels())));

  const int64_t group_inputs = task.input_channels() / task.groups();
  const bool rows_are_contiguous = w.dilation() == 1 && task.groups() == 1;
  const int64_t direct_length = group_inputs * (rows_are_contiguous && !padded ? w.kernel() : 1);
  plan.staged = wanted.stage_input() != 0 || task.input_layout() == Task::NCHW ||
                ToDType(task.input_type()) != plan.dot.operand || direct_length < plan.dot.depth;
  plan.checks_bounds = padded && !plan.staged;
  plan.staged_rows = plan.one_row ? 1 : InputsFor(h, plan.block_rows);
  plan.staged_columns = plan.one_row ? plan.block_columns : InputsFor(w, plan.block_columns);
  s.set_stage_input(plan.staged);

  plan.segments_across = rows_are_contiguous && !plan.checks_bounds ? 1 : w.kernel();
  plan.segments = h.kernel() * plan.segments_across;
  plan.segment_length = group_inputs * w.kernel() / plan.segments_across;
  plan.segment_steps = CeilDiv(plan.segment_length, plan.dot.depth);
  if ((s.cross_rows() != 0 || plan.checks_bounds) && s.tile_pixels() > kMaxCrossingPixels) {
    return Invalid("a tile of ", s.tile_pixels(), " separate pixels needs too many address registers");
  }
  return plan.staged
             ? CheckScratch({plan.staged_rows, plan.staged_columns, task.input_channels(), SizeOf(plan.dot.operand)})
             : absl::OkStatus();
}

absl::StatusOr<Plan> PlanGemm(const Task& task, const Dot& dot, const Schedule& wanted) {
  GemmPlan plan = {.dot = dot};
  HONE_RETURN_IF_ERROR(PlanGemmPixels(task, wanted, plan));
  Schedule& s = plan.schedule;
  const int64_t outputs = task.output_channels() / task.groups();
  const int64_t pixels = s.tile_pixels();
  const int64_t vectors = std::min<int64_t>(wanted.tile_vectors(), CeilDiv(outputs, dot.lanes));
  // The shorter side of the tile is held in registers while the longer one streams past.
  const int64_t rows = CeilDiv(pixels, dot.pixels);
  if (const int64_t columns = vectors * dot.pixels; rows * columns + std::min(rows, columns) + 1 > dot.free_registers) {
    return Invalid("a tile of ", pixels, " pixels by ", vectors, " vectors needs too many registers");
  }
  plan.channels = ChannelTiling::Make(outputs, vectors * dot.lanes);
  const Blocking channel_blocks =
      Blocking::Make(plan.channels.tiles(), task.output_layout() == Task::NCHW ? 0 : wanted.block_channels());
  plan.tiles_per_block = channel_blocks.size;
  plan.channel_blocks = channel_blocks.count;

  s.set_vector_bits(wanted.vector_bits());
  s.set_tile_vectors(Knob(vectors));
  s.set_lanes_per_channel(dot.spread == 1 ? 0 : Knob(dot.spread));
  s.set_block_channels(plan.channel_blocks == 1 ? 0 : Knob(plan.tiles_per_block));
  s.set_channel_tiles_outer(wanted.channel_tiles_outer() != 0 && plan.tiles_per_block > 1 &&
                            plan.block_pixels() > pixels);
  s.set_prefetch_next_tile(wanted.prefetch_next_tile() != 0 && s.channel_tiles_outer() != 0);
  s.set_channel_blocks_outer(wanted.channel_blocks_outer() != 0 && plan.channel_blocks > 1 &&
                             plan.images * plan.blocks.count > 1);
  const int64_t most_unroll = std::min(kMaxUnroll, kMaxUnrolledDots / (pixels * vectors));
  int64_t unroll = std::clamp<int64_t>(wanted.unroll(), 1, most_unroll);
  // A loop of one turn, and the steps left over, are the whole segment unrolled.
  if (wanted.prefetch() == 0 && 2 * unroll > plan.segment_steps)
    unroll = std::clamp<int64_t>(plan.segment_steps, unroll, most_unroll);
  s.set_unroll(Knob(unroll >= plan.steps() ? plan.steps() : std::min(unroll, plan.segment_steps)));
  s.set_prefetch(s.unroll() >= plan.segment_steps ? 0 : Knob(std::min<int64_t>(wanted.prefetch(), kMaxPrefetch)));
  return plan;
}

void PlanBundles(const Task::Axis& height, int64_t tile_rows, DepthwisePlan& plan) {
  std::set<int64_t> rows;
  for (int64_t i = 0; i < tile_rows * height.kernel(); ++i)
    rows.insert(i % tile_rows * height.stride() + i / tile_rows * height.dilation());
  for (const int64_t row : rows) {
    if (plan.bundles.empty() || std::ssize(plan.bundles.back()) == plan.dot.depth) plan.bundles.emplace_back();
    plan.bundles.back().push_back(row);
  }
  for (int64_t bundle = 0; bundle < std::ssize(plan.bundles); ++bundle) {
    for (int64_t row = 0; row < tile_rows; ++row) {
      DepthwisePlan::Use use = {row, bundle, {}};
      for (const int64_t input_row : plan.bundles[bundle]) {
        const int64_t below = input_row - row * height.stride();
        const bool is_tap = below >= 0 && below % height.dilation() == 0 && below / height.dilation() < height.kernel();
        use.taps.push_back(is_tap ? below / height.dilation() : -1);
      }
      if (std::ranges::max(use.taps) >= 0) plan.uses.push_back(use);
    }
  }
}

absl::StatusOr<Plan> PlanDepthwiseInRegisters(const Task& task, const Dot& dot, const Schedule& wanted) {
  DepthwisePlan plan = {.dot = dot, .images = task.batch(), .block_channels = task.output_channels()};
  const int64_t parts = wanted.row_parts();
  const int64_t chunk = dot.elements() / parts;
  if (!IsPowerOfTwoUpTo(parts, 4) || chunk < 16 || chunk > task.output_channels() || parts > OutputWidth(task))
    return Invalid("its rows and channels do not fill ", parts, " parts of a vector");
  plan.chunks = {task.output_channels(), chunk, CeilDiv(task.output_channels(), chunk)};
  plan.channels = {.tile = 4 * dot.lanes, .full_tiles = plan.chunks.count};
  plan.columns = {OutputWidth(task), CeilDiv(OutputWidth(task), parts), parts};
  plan.span = task.width().size();

  const int64_t rows = std::clamp<int64_t>(wanted.tile_rows(), 1, std::min(kMaxDepthwiseRows, OutputHeight(task)));
  const int64_t pixels = std::min<int64_t>(wanted.tile_pixels(), plan.columns.size);
  plan.bands = Blocking::Make(OutputHeight(task), CeilDiv(wanted.block_rows(), rows), rows);
  PlanBundles(task.height(), rows, plan);
  const int64_t tile_weights = 4 * std::ssize(plan.uses) * task.width().kernel();
  // Tiles that touch padding each have code of their own.
  const int64_t edge_tiles = CeilDiv(task.width().pad_before(), pixels) + CeilDiv(task.width().pad_after(), pixels);
  if (std::ssize(plan.bundles) * ToWindow(task.width()).extent() * 4 > 2 * dot.free_registers ||
      2 * rows * pixels > dot.free_registers || tile_weights * pixels * (edge_tiles + 2) > 2 * kMaxUnrolledDots) {
    return Invalid("its window and tile are too large to interleave in registers");
  }
  HONE_RETURN_IF_ERROR(CheckScratch({plan.span, task.output_channels()}));

  Schedule& s = plan.schedule;
  s.set_vector_bits(wanted.vector_bits());
  s.set_tile_rows(Knob(rows));
  s.set_tile_pixels(Knob(pixels));
  s.set_tile_vectors(4);
  s.set_block_rows(plan.bands.count == 1 ? 0 : Knob(plan.bands.size));
  s.set_channel_tiles_outer(wanted.channel_tiles_outer() != 0 && plan.chunks.count > 1 && plan.bands.size > rows);
  s.set_hold_weights(wanted.hold_weights() != 0 && 2 * tile_weights <= dot.free_registers);
  s.set_row_parts(Knob(parts));
  return plan;
}

absl::StatusOr<Plan> PlanDepthwise(const Task& task, const Dot& dot, const Schedule& wanted) {
  if (wanted.row_parts() != 0 && CanInterleaveInRegisters(task, dot.operand))
    return PlanDepthwiseInRegisters(task, dot, wanted);
  DepthwisePlan plan = {.dot = dot, .images = task.batch()};
  const int64_t channels = task.output_channels();
  const int64_t rows = std::clamp<int64_t>(wanted.tile_rows(), 1, std::min(kMaxDepthwiseRows, OutputHeight(task)));
  const int64_t pixels = std::min<int64_t>(wanted.tile_pixels(), OutputWidth(task));
  const int64_t vectors = std::min<int64_t>(wanted.tile_vectors(), CeilDiv(channels, dot.lanes));
  if (rows * pixels * vectors + 4 > dot.free_registers) {
    return Invalid("a tile of ", rows, " rows by ", pixels, " pixels by ", vectors,
                   " vectors needs too many registers");
  }
  plan.bands = Blocking::Make(OutputHeight(task), CeilDiv(wanted.block_rows(), rows), rows);
  plan.columns = Blocking::Make(OutputWidth(task), wanted.block_columns(), pixels);
  plan.span = InputsFor(task.width(), plan.columns.size);
  plan.staged = task.input_layout() == Task::NCHW || channels != task.input_channels();
  plan.staged_rows = InputsFor(task.height(), plan.bands.size);

  const int64_t tile = vectors * dot.lanes;
  int64_t tiles = task.output_layout() == Task::NCHW || plan.staged
                      ? 0
                      : std::min<int64_t>(wanted.block_channels(), channels / tile);
  while (tiles > 0 && channels % (tiles * tile) != 0) --tiles;
  plan.block_channels = tiles == 0 ? channels : tiles * tile;
  plan.channel_blocks = channels / plan.block_channels;
  plan.channels = ChannelTiling::Make(plan.block_channels, tile);

  PlanBundles(task.height(), rows, plan);
  const int64_t tile_weights = std::ssize(plan.uses) * task.width().kernel() * vectors;
  plan.unroll_taps = tile_weights * pixels <= kMaxUnrolledDots;
  HONE_RETURN_IF_ERROR(CheckScratch({std::ssize(plan.bundles) + 1, plan.span, channels, 4}));
  if (plan.staged)
    HONE_RETURN_IF_ERROR(CheckScratch({plan.staged_rows, task.width().size(), channels, SizeOf(dot.operand)}));

  Schedule& s = plan.schedule;
  s.set_vector_bits(wanted.vector_bits());
  s.set_tile_rows(Knob(rows));
  s.set_tile_pixels(Knob(pixels));
  s.set_tile_vectors(Knob(vectors));
  s.set_block_rows(plan.bands.count == 1 ? 0 : Knob(plan.bands.size));
  s.set_block_columns(plan.columns.count == 1 ? 0 : Knob(plan.columns.size / pixels));
  s.set_block_channels(plan.channel_blocks == 1 ? 0 : Knob(tiles));
  s.set_channel_blocks_outer(wanted.channel_blocks_outer() != 0 && plan.channel_blocks > 1 &&
                             plan.images * plan.bands.count > 1);
  s.set_hold_weights(wanted.hold_weights() != 0 && plan.unroll_taps && plan.columns.size >= 2 * pixels &&
                     tile_weights + rows * pixels + 4 <= dot.free_registers);
  return plan;
}

}  // namespace

Blocking Blocking::Make(int64_t total, int64_t limit, int64_t granule) {
  const int64_t granules = CeilDiv(total, granule);
  const int64_t count = limit == 0 ? 1 : CeilDiv(granules, limit);
  return {total, std::min(CeilDiv(granules, count) * granule, total), count};
}

bool UsesDepthwisePlan(const Task& task) {
  return task.op() == Task::DEPTHWISE && task.height().kernel() <= kMaxDepthwiseKernelRows;
}

bool CanInterleaveInRegisters(const Task& task, DType operand) {
  return IsByte(operand) && task.input_layout() == Task::NHWC && task.output_layout() == Task::NHWC &&
         task.input_channels() == task.output_channels() && task.output_channels() >= 16;
}

absl::StatusOr<Plan> MakePlan(const Task& task, const Isa& isa, const Schedule& schedule) {
  const int64_t bits = schedule.vector_bits();
  if ((bits != 128 && bits != 256 && bits != 512) || bits > isa.vector_bits)
    return Invalid(isa.name, " has no ", bits, "-bit vectors");
  if (std::min(schedule.tile_pixels(), schedule.tile_vectors()) < 1 ||
      std::max(schedule.tile_pixels(), schedule.tile_vectors()) > isa.registers) {
    return Invalid("its tile is empty or larger than the registers");
  }
  Dot dot = IsFloat(task)
                ? Dot{bits / 32, 1, DType::kFloat32, 1, isa.registers - 1}
                : Dot{bits / 32, isa.dot_depth, isa.operand, isa.dot_instructions, isa.registers - isa.dot_temporaries};
  if (UsesDepthwisePlan(task)) return PlanDepthwise(task, dot, schedule);
  dot.pixels = IsFloat(task) ? 1 : isa.matrix_pixels;
  if (const int64_t spread = schedule.lanes_per_channel(); spread > 1 && dot.depth > 1 && dot.pixels == 1) {
    if (!IsPowerOfTwoUpTo(spread, 4)) return Invalid("a channel cannot take ", spread, " lanes");
    dot.spread = spread;
    dot.lanes /= spread;
  }
  dot.depth *= dot.pixels * dot.spread;
  return PlanGemm(task, dot, schedule);
}

const Schedule& ScheduleOf(const Plan& plan) {
  return std::visit([](const auto& kind) -> const Schedule& { return kind.schedule; }, plan);
}

bool WritesOnce(const Plan& plan) {
  const auto* gemm = std::get_if<GemmPlan>(&plan);
  return gemm != nullptr && (gemm->short_last_block() || !gemm->blocks.overlaps());
}

int64_t UnitsOf(const Plan& plan) {
  return std::visit([](const auto& kind) { return kind.units(); }, plan);
}

}  // namespace hone
