#include "cli/driver/tune.h"

#include "cli/console.h"
#include "cli/driver/farm.h"
#include "cli/driver/farm_submit.h"
#include "cli/driver/layer_inputs.h"
#include "cli/driver/lock_update.h"
#include "cli/driver/traffic.h"
#include "cli/farm_output.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/tuning_report.h"
#include "src/kernels/cpu/cpus.h"
#include "worker/trial/trial_child.h"

namespace hone::cli {
namespace {

// Whether a CPU of the job may have kernels whose time depends on the values. A farm may have any.
bool MayNeedOutliers(const driver::TuningJob& job, bool is_on_farm) {
  if (is_on_farm && !job.cpus) return true;
  return std::ranges::any_of(ResolveCpus(job.cpus.value_or("native")).value_or(std::vector<Target>()),
                             [](const Target& target) { return target.isa->short_multiply != nullptr; });
}

absl::StatusOr<driver::TuningJob> TuningJobFrom(const Flags& flags, const driver::Callbacks& callbacks) {
  driver::TuningJob job = {.models = ModelFilesFrom(flags),
                           .cpus = GivenCpus(flags),
                           .thread_counts = flags.thread_counts,
                           .budget = flags.budget,
                           .trials = flags.trials,
                           .strategy = flags.search == "random" ? Strategy::kRandom : Strategy::kModel,
                           .seed = flags.seed,
                           .time_models = !flags.no_model_timing};
  HONE_ASSIGN_OR_RETURN(job.models.sizes.typical, driver::FindMedianSample(flags.inputs));
  if (MayNeedOutliers(job, flags.server.has_value())) {
    HONE_ASSIGN_OR_RETURN(job.outliers, driver::MeasureOutliers(job.models, flags.inputs, callbacks));
  }
  return job;
}

absl::Status TuneHere(const Flags& flags) {
  const driver::LocalTuningOptions options = {.log = LogPathFrom(flags),
                                              .trial_command = {kThisProgram, kTrialChildCommand},
                                              .lock_file = flags.lock,
                                              .start = flags.start};
  Console console;
  HONE_ASSIGN_OR_RETURN(const driver::TuningJob job, TuningJobFrom(flags, console.callbacks()));
  HONE_ASSIGN_OR_RETURN(const driver::TuningOutcome outcome, driver::TuneLocally(job, options, console.callbacks()));
  PrintTuningReport(outcome.report, outcome.seconds, options.log, flags.json);
  return FinishTuning(outcome, flags);
}

absl::Status TuneOnFarm(const Flags& flags) {
  if (flags.lock) HONE_RETURN_IF_ERROR(driver::ReadLockFileIfAny(*flags.lock).status());  // Before it is too late.
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<FarmConnection> connection,
                        driver::Connect(ConnectionOptionsFrom(flags)));
  HONE_ASSIGN_OR_RETURN(const driver::TuningJob wanted, TuningJobFrom(flags, {.notice = Notice}));
  HONE_ASSIGN_OR_RETURN(const v1::Job job, driver::SubmitJob(*connection, wanted));
  return ShowSubmitted(*connection, job, flags);
}

}  // namespace

absl::Status Tune(const Flags& flags) { return flags.server ? TuneOnFarm(flags) : TuneHere(flags); }

int TrialChild() { return ServeTrials(); }

}  // namespace hone::cli
