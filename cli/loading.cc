#include "cli/loading.h"

#include "nlohmann/json.hpp"
#include "src/passes/passes.h"
#include "src/target/cpus.h"

namespace hone::cli {

absl::StatusOr<ImportedModel> LoadModel(const std::string& path, const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(ImportedModel model,
                        ImportModelFile(path, {.shapes = flags.shapes, .allow_other_shapes = flags.models.size() > 1}));
  for (const std::string& notice : model.notices) Notice(notice);
  return model;
}

absl::StatusOr<Graph> PrepareFor(const Graph& imported, const Target& target) {
  HONE_ASSIGN_OR_RETURN(Graph canonical, Canonicalize(imported, target.activations()));
  return FuseKernels(std::move(canonical));
}

absl::StatusOr<Target> OneTarget(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveCpus(flags.cpus));
  if (targets.size() > 1) return Invalid("this command takes one CPU, and --cpu names ", targets.size());
  return targets.front();
}

absl::Status CheckHostRuns(const Target& target) {
  if (HostRuns(target)) return absl::OkStatus();
  return Invalid("this machine (", NativeTarget().name, ") cannot run code for ", target.name, ", which needs ",
                 target.isa->name, ". Run this command on a machine that has it; `hone build` works for any CPU");
}

Json TaskJson(const Task& task, int64_t count) {
  return {{"key", Key(task)}, {"op", OpName(task)}, {"count", count}, {"macs", Macs(task)}};
}

}  // namespace hone::cli
