#include "src/compiler/program/program.h"

#include "src/compiler/program/kernel_table.h"
#include "src/compiler/program/region_writer.h"

namespace hone {

absl::StatusOr<Program> MakeProgram(const SizedModel& model, const TaskCalls& task_calls, const VariantOptions& options,
                                    ConstantPool& constants) {
  HONE_CHECK(CheckAllSupported(model.graph()).ok());
  Program program = {.target = options.target,
                     .first_state = std::string(StateBytes(model.graph()), 0),
                     .tasks = task_calls.tasks,
                     .extra_weights = task_calls.extra_weights};
  KernelTable kernels(program.kernels);
  for (const Graph& region : model.regions) {
    const std::optional<Size> room = model.room_axis() < 0 ? std::nullopt : std::optional(region.sizes.axes.back());
    HONE_RETURN_IF_ERROR(RegionWriter(region, room, task_calls, options.threads, kernels, constants, program).Run());
  }
  return program;
}

}  // namespace hone
