#include "cli/driver/compile.h"

#include "src/kernels/cpu/cpus.h"
#include "src/kernels/cpu/machine.h"

namespace hone::driver {

absl::StatusOr<BuildOptions> MakeBuildOptions(const CompileOptions& options, const ImportedModel& model) {
  BuildOptions build = {
      .object = {.name = options.name, .threads = options.threads, .weights_outside = options.weights_file},
      .weight_room = options.max_extra_weights.value_or(DefaultWeightRoom(model.file_bytes))};
  HONE_ASSIGN_OR_RETURN(build.targets, ResolveCpus(options.cpus));
  return build;
}

absl::Status CheckSizes(const ModelFiles& models) {
  const BuildOptions build = {.targets = {PortableTarget(HostArchitecture())}};
  for (const std::string& path : models.paths) {
    const absl::StatusOr<ImportedModel> model = ImportModelFile(path, models.import_options());
    const absl::Status status = model.ok() ? PlanBuild(model->sized, ScheduleBook(), build).status() : model.status();
    if (IsAboutSizes(status)) return status;
  }
  return absl::OkStatus();
}

absl::StatusOr<LoadedModel> CompileAndLoad(const ImportedModel& model, const CompileOptions& options,
                                           const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const BuildOptions build, MakeBuildOptions(options, model));
  // A library for several CPUs also has the portable variant, which runs on any CPU of its architecture.
  const Target& first = build.targets.front();
  const bool has_fallback = build.targets.size() > 1 && first.architecture() == HostArchitecture();
  if (!has_fallback) HONE_RETURN_IF_ERROR(CheckHostRuns(first));

  HONE_ASSIGN_OR_RETURN(const ScheduleBook book, LoadSchedules(options.schedules, callbacks));
  HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanBuild(model.sized, book, build));
  return LoadedModel::Load(std::move(plan), build.object);
}

}  // namespace hone::driver
