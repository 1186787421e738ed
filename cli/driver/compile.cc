#include "cli/driver/compile.h"

#include "absl/strings/str_join.h"
#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/cpu/machine.h"

namespace hone::driver {

absl::StatusOr<BuildOptions> MakeBuildOptions(const CompileOptions& options, const ImportedModel& model) {
  BuildOptions build = {
      .object = {.name = options.name, .threads = options.threads, .weights_outside = options.weights_file},
      .weight_room = options.max_extra_weights.value_or(DefaultWeightRoom(model.file_bytes))};
  HONE_ASSIGN_OR_RETURN(build.targets, ResolveCpus(options.cpus));
  for (Target& target : build.targets) target.platform = options.platform;
  return build;
}

absl::StatusOr<ScheduleBook> LoadSchedules(const CompileOptions& options, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const ScheduleBook book, LoadSchedules(options.schedules, callbacks));
  return book.WithLoansTo(options.threads);
}

void NoteLoans(const Program& program, const Callbacks& callbacks) {
  std::set<int64_t> lenders;
  int64_t loans = 0;
  int64_t threads = 0;
  for (const TaskChoice& task : program.tasks) {
    const std::optional<BestRecord>& record = task.choice.record;
    if (!record || !record->lent_by_threads) continue;
    lenders.insert(*record->lent_by_threads);
    threads = record->slot.threads;
    ++loans;
  }
  if (loans == 0) return;
  callbacks.notice(absl::StrCat(Count(loans, "schedule"), " for ", program.target.name,
                                " came from the nearest thread count that was tuned, ", absl::StrJoin(lenders, " or "),
                                "; tuning with --threads ", threads, " may gain more"));
}

absl::Status WithWidestBatch(GivenSizes sizes, const std::function<absl::Status(const GivenSizes&)>& attempt,
                             const Callbacks& callbacks) {
  const absl::Status widest = attempt(sizes);
  absl::Status status = widest;
  for (const int64_t most_batch : {kAutomaticBatch, int64_t{1}}) {
    if (!IsAboutSizes(status) || most_batch >= sizes.most_batch.value_or(INT64_MAX)) continue;
    sizes.most_batch = most_batch;
    status = attempt(sizes);
    if (!status.ok()) continue;
    callbacks.notice(absl::StrCat(
        "the batch is ", most_batch == 1 ? "fixed at " : "limited to ", most_batch, ", since it cannot be left open",
        most_batch == 1 ? ": " : " further: ", widest.message().substr(0, widest.message().find('\n'))));
  }
  return status;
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

  HONE_ASSIGN_OR_RETURN(const ScheduleBook book, LoadSchedules(options, callbacks));
  HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanBuild(model.sized, book, build));
  for (const Program& program : plan.programs) NoteLoans(program, callbacks);
  return LoadedModel::Load(std::move(plan), build.object);
}

}  // namespace hone::driver
