#include "src/schedule/plan.h"

#include <algorithm>

#include "src/schedule/planners.h"

namespace hone {
namespace {

constexpr int64_t kMaxDepthwiseKernelRows = 32;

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
