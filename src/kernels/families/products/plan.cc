#include "src/kernels/families/products/plan.h"

#include "src/base/text.h"

namespace hone::products {
namespace {

constexpr int64_t kMostRowsTogether = 4;

struct Size {
  int64_t depth;
  int64_t columns;
};

std::vector<Size> SizesOf(const Task& task) {
  if (task.op() == Task::MATMUL) return {{task.input_channels(), task.output_channels()}};
  return {{task.input_channels(), task.keys()}, {task.keys(), task.output_channels()}};
}

absl::Status PlanVectors(const Task& task, const Isa& isa, const Schedule& wanted, ProductsPlan& plan) {
  const Multiply& multiply = IsFloat(task) ? kFloatMultiply : isa.fastest_multiply_by_lane();
  HONE_ASSIGN_OR_RETURN(plan.dot, Dot::Make(isa, multiply, wanted));
  const int64_t widest = std::max(task.keys(), task.output_channels());
  const int64_t vectors = std::min<int64_t>(wanted.tile_vectors(), CeilDiv(widest, plan.dot.lanes));
  const int64_t rows = std::min<int64_t>(wanted.tile_pixels(), task.height().size());
  // A step's right side is held, and the rows of the left pass by.
  if (rows * vectors + vectors + 1 > plan.dot.free_registers)
    return Invalid("a tile of ", rows, " rows by ", vectors, " vectors needs too many registers");
  const int64_t deepest = std::max(task.keys(), task.input_channels());
  Schedule& s = plan.schedule;
  s.set_vector_bits(wanted.vector_bits());
  s.set_tile_pixels(Knob(rows));
  s.set_tile_vectors(Knob(vectors));
  s.set_block_depth(wanted.block_depth() < deepest ? Knob(RoundUp(wanted.block_depth(), plan.dot.depth)) : 0);
  return absl::OkStatus();
}

absl::Status PlanTiles(const Task& task, const Isa& isa, ProductsPlan& plan) {
  if (!isa.has_tiles() || IsFloat(task)) return Invalid("it cannot be multiplied on tiles");
  plan.dot = {
      .multiply = kTdpbusd, .lanes = kTileRowBytes / 4, .depth = kTdpbusd.depth, .free_registers = isa.registers};
  Schedule& s = plan.schedule;
  s.set_vector_bits(Knob(8 * kTileRowBytes));
  s.set_tile_pixels(Knob(kTileRows));
  s.set_tile_vectors(Knob(kGridSide));
  s.set_grid_rows(Knob(kGridSide));
  return absl::OkStatus();
}

double VectorCycles(const ProductsPlan& plan, const Size& size) {
  const double steps = Real(CeilDiv(size.depth, plan.dot.depth));
  const double instructions = Real(plan.dot.multiply.instructions);
  const double passes = plan.schedule.block_depth() == 0 ? 1 : Real(CeilDiv(size.depth, plan.schedule.block_depth()));
  double cycles = 0;
  ForEachTileSize(
      CeilDiv(size.columns, plan.dot.lanes), plan.schedule.tile_vectors(), [&](double vectors, double panels) {
        const double panel_bytes = steps / passes * vectors * Real(plan.dot.lanes) * 4;
        const double streaming =
            panel_bytes > 0.75 * kNominalL1Bytes ? vectors * Real(plan.dot.lanes) * 4 / kL2BytesPerCycle : 0;
        const auto taller = static_cast<int64_t>(plan.schedule.tile_vectors() / vectors);
        ForEachTileSize(plan.rows.size, plan.schedule.tile_pixels() * taller, [&](double rows, double tiles) {
          const double loads = rows + vectors;
          const double step =
              std::max({rows * vectors * instructions / kVectorPorts, loads / kLoadPorts, kDotLatency, streaming});
          cycles += panels * tiles * (steps * (step + 0.2 * loads + 0.1 * streaming) + passes * rows * vectors * 1.5);
        });
      });
  return cycles;
}

double TileCycles(const ProductsPlan& plan, const Size& size) {
  constexpr double kStepCycles = 20;
  constexpr double kStartAndStoreCycles = 24;
  const double tiles = Real(CeilDiv(plan.rows.size, kTileRows) * CeilDiv(size.columns, plan.dot.lanes));
  return tiles * (Real(CeilDiv(size.depth, kTileRowBytes)) * kStepCycles + kStartAndStoreCycles);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Plan>> MakeProductsPlan(const Task& task, const Isa& isa, const Schedule& wanted) {
  auto plan = std::make_unique<ProductsPlan>();
  HONE_RETURN_IF_ERROR(wanted.grid_rows() != 0 ? PlanTiles(task, isa, *plan) : PlanVectors(task, isa, wanted, *plan));
  Schedule& s = plan->schedule;
  const int64_t granule = s.tile_pixels() * (plan->on_tiles() ? kGridSide : 1);
  plan->batch = task.batch();
  plan->rows = Blocking::Make(task.height().size(), wanted.block_rows(), granule);
  s.set_block_rows(plan->rows.count == 1 ? 0 : Knob(CeilDiv(plan->rows.size, granule)));
  if (task.op() == Task::ATTENTION)
    s.set_tile_rows(Knob(std::clamp<int64_t>(wanted.tile_rows(), 1, std::min(kMostRowsTogether, plan->rows.size))));
  for (const auto& [depth, columns] : SizesOf(task)) {
    HONE_RETURN_IF_ERROR(CheckScratch({plan->rows.size + kTileRows, depth + columns + 2 * kAlignment, 4}));
    HONE_RETURN_IF_ERROR(CheckScratch({depth + kAlignment, columns + kAlignment, 4}));
  }
  return plan;
}

Estimate ProductsPlan::EstimateAllUnits(const Task& task) const {
  constexpr double kSoftmaxOperations = 30;
  constexpr double kFoldLatency = 80;
  constexpr double kPackingCycles = 0.4;  // For each element.
  const double all_rows = Real(units() * rows.size);
  Estimate cost = {.accumulators = Real(int64_t{schedule.tile_pixels()} * schedule.tile_vectors())};
  for (const Size& size : SizesOf(task)) {
    const double right_bytes = Real(size.depth * size.columns * SizeOf(dot.operand()));
    cost.multiply += Real(units()) * (on_tiles() ? TileCycles(*this, size) : VectorCycles(*this, size));
    cost.multiply += Real(units()) * right_bytes / kL2BytesPerCycle / 2;
    cost.staging += Real(batch * size.depth * size.columns) * kPackingCycles;
    cost.tile_bytes = std::max(cost.tile_bytes, Real(size.depth * panel_columns() * SizeOf(dot.operand())));
    cost.block_bytes += right_bytes + Real(rows.size * (size.depth * SizeOf(dot.operand()) + 4 * size.columns));
  }
  cost.epilogue = all_rows * Ratio(task.output_channels(), dot.lanes);
  if (task.op() == Task::ATTENTION) {
    cost.epilogue += all_rows * (Ratio(task.keys(), dot.lanes) * kSoftmaxOperations / kVectorPorts +
                                 kFoldLatency / schedule.tile_rows());
  }
  return cost;
}

LoopProfile ProductsPlan::Loops(const Task& task) const {
  constexpr int64_t kSoftmaxOperations = 120;
  const Size first = SizesOf(task).front();
  return {.steps = CeilDiv(first.depth, dot.depth),
          .run_pixels = rows.size,
          .block_pixels = rows.size,
          .block_channels = task.output_channels(),
          .channels = ChannelTiling::Make(first.columns, panel_columns()),
          .repeated_work = rows.repeats(),
          .unrolled_steps = 1,
          .other_operations = kSoftmaxOperations * schedule.tile_rows()};
}

std::vector<std::string> ProductsPlan::Describe(const Task& task) const {
  const Schedule& s = schedule;
  std::vector<std::string> words = {
      on_tiles() ? absl::StrCat("A grid of ", kGridSide, " by ", kGridSide, " AMX tiles is summed at a time.")
                 : absl::StrCat("A tile of ", Count(s.tile_pixels(), "row"), " by ", Count(s.tile_vectors(), "vector"),
                                " of ", s.vector_bits(), " bits stays in registers."),
      DescribeUnits(Count(rows.size, "row"), task.output_channels(), /*channel_blocks=*/1)};
  if (s.block_depth() != 0)
    words.push_back(absl::StrCat("Sums are taken ", Count(s.block_depth(), "term"), " at a time."));
  if (task.op() == Task::ATTENTION)
    words.push_back(absl::StrCat("The softmax works on ", Count(s.tile_rows(), "row"), " side by side."));
  return words;
}

}  // namespace hone::products
