#include "cli/driver/listing.h"

#include "src/base/text.h"

namespace hone::driver {
namespace {

bool Holds(const Graph& graph, const CallInfo& call, const std::string& key_or_layer) {
  return std::ranges::count(call.tasks, key_or_layer) > 0 ||
         std::ranges::any_of(call.origins, [&](int origin) { return graph.origins[origin].name == key_or_layer; });
}

absl::StatusOr<size_t> FindCall(const Graph& graph, const Program& program, std::optional<std::string> wanted) {
  if (program.tasks.empty()) return Invalid("the model has no conv, depthwise or dense layer with constant weights");
  if (!wanted && program.tasks.size() == 1) wanted = Key(program.tasks[0].task);
  for (size_t index = 0; index < program.call_infos.size(); ++index) {
    const CallInfo& call = program.call_infos[index];
    if (wanted && !call.tasks.empty() && Holds(graph, call, *wanted)) return index;
  }
  std::string keys;
  for (const TaskChoice& task : program.tasks) absl::StrAppend(&keys, "\n  ", Key(task.task));
  return Invalid(wanted ? "the model has no task or layer '" + Printable(*wanted) + "'" : "the model has several tasks",
                 ". Give --task a layer's name, or one of these:", keys);
}

}  // namespace

absl::StatusOr<TaskListing> ListTask(const ListingOptions& options, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const ImportedModel model, LoadModel(options.model, callbacks));
  HONE_ASSIGN_OR_RETURN(BuildOptions build, MakeBuildOptions(options.compile, model));
  build.targets.resize(1);
  HONE_ASSIGN_OR_RETURN(const ScheduleBook book, LoadSchedules(options.compile, callbacks));
  HONE_ASSIGN_OR_RETURN(const BuildPlan plan, PlanBuild(model.sized, book, build));
  const Program& program = plan.programs.front();
  HONE_ASSIGN_OR_RETURN(const size_t call, FindCall(plan.model.graph(), program, options.task));
  HONE_ASSIGN_OR_RETURN(std::string code,
                        ListKernel(program.kernels[program.calls[call].kernel], program.target, options.listing));
  return TaskListing{.cpu = program.target.name, .call = program.call_infos[call], .code = std::move(code)};
}

}  // namespace hone::driver
