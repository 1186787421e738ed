#include "cli/driver/capacity.h"

#include "cli/driver/local_runner.h"
#include "src/base/arithmetic.h"
#include "src/base/text.h"
#include "src/kernels/cpu/core_kinds.h"
#include "tuner/capacity/load_outline.h"
#include "tuner/capacity/load_timing.h"
#include "tuner/models/tunable.h"

namespace hone::driver {
namespace {

// A machine that fails under one load may do well under another, so only an interruption is an error.
absl::StatusOr<v1::ModelResult> TimeOneLoad(Runner& runner, const v1::TrialRequest& request, const std::string& log) {
  const absl::StatusOr<v1::TrialResult> result = runner.Run(request, absl::InfiniteFuture());
  if (absl::IsCancelled(result.status())) return absl::CancelledError("interrupted. The times so far are in " + log);
  if (result.ok()) return result->model();
  v1::ModelResult failed;
  failed.set_failure(std::string(result.status().message()));
  return failed;
}

}  // namespace

absl::StatusOr<std::vector<CpuCapacity>> TimeLoadsLocally(const CapacityJob& job, const LocalCapacityOptions& options,
                                                          const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const v1::CapacityQuestion question, CompleteQuestion(job.question));
  const int cores = question.most_cores() > 0 ? std::min(question.most_cores(), UsableCores()) : UsableCores();
  if (const absl::Status kept = KeepOffCpus(EfficiencyCpus(), cores); !kept.ok())
    callbacks.notice(std::string(kept.message()));
  HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveMeasurableCpus(job.cpus.value_or("native"), cores));
  HONE_ASSIGN_OR_RETURN(const ImportedModel model, LoadModel(job.model, callbacks));
  const absl::StatusOr<LoadOutline> outline = OutlineForLoad(model);
  HONE_RETURN_IF_ERROR(WithContext(outline.status(), job.model.path));
  HONE_ASSIGN_OR_RETURN(const TunableModel listed, ListTasks(model, job.model.path, targets.front().activations()));
  for (const std::optional<std::string>& notice : {listed.notice, outline->notice}) {
    if (notice) callbacks.notice(*notice);
  }
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(options.log, LogAccess::kCreate));
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records,
                        options.lock_file ? ReadLockFile(*options.lock_file) : ReadBestRecords(log, callbacks));

  const ScopedPhase phase(Phase::kSearch, callbacks);
  LocalRunner runner({.command = options.trial_command, .cancelled = callbacks.cancelled});
  std::vector<CpuCapacity> searches;
  TuningProgress progress;
  for (const Target& target : targets) {
    HONE_RETURN_IF_ERROR(log.AddModel(listed.sha256, listed.inputs, listed.name, target.name, listed.tasks));
    LoadTiming timing({outline->structure, outline->sizes, listed.tasks}, records, question.latency_us(),
                      {target.name, runner.Machine().cpu(), cores});
    while (const std::optional<v1::TrialRequest> request = timing.Next()) {
      HONE_ASSIGN_OR_RETURN(const v1::ModelResult result, TimeOneLoad(runner, *request, options.log));
      timing.Finish(result);
      HONE_RETURN_IF_ERROR(log.AddLoadTime(listed.sha256, listed.inputs, question, timing.search()));
      ++progress.trials;
      progress.done = Ratio(std::ssize(searches) * kMostLoadTimes + std::ssize(timing.search().times),
                            std::ssize(targets) * kMostLoadTimes);
      callbacks.progress(progress);
    }
    searches.push_back(timing.search());
  }
  return searches;
}

}  // namespace hone::driver
