#include "server/lane_work.h"

namespace hone {

absl::StatusOr<std::vector<TaskUses>> EnterModel(const v1::ModelTasks& model, const Target& target, LogWrites& writes) {
  std::vector<TaskUses> tasks;
  for (const v1::ModelTasks::Uses& uses : target.architecture() == Architecture::kX86 ? model.x86() : model.arm()) {
    HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(uses.key()));
    if (uses.layers_size() != uses.positions_size()) return absl::DataLossError("its record in the log is damaged");
    HONE_ASSIGN_OR_RETURN(const ValueClass values, ValuesOrUsual(task, uses.values()));
    tasks.push_back({task,
                     uses.key(),
                     {uses.layers().begin(), uses.layers().end()},
                     {uses.positions().begin(), uses.positions().end()},
                     values});
  }
  writes.steps.emplace_back([tasks, cpu = target.name, sha256 = model.sha256(), inputs = model.inputs(),
                             name = model.name()](Log& log) { return log.AddModel(sha256, inputs, name, cpu, tasks); });
  return tasks;
}

}  // namespace hone
