#include "cli/driver/layer_times.h"

#include <unistd.h>

#include "absl/strings/str_join.h"
#include "cli/driver/farm.h"
#include "cli/driver/farm_follow.h"
#include "cli/driver/farm_submit.h"
#include "cli/driver/local_runner.h"
#include "src/base/files.h"
#include "src/kernels/cpu/cpus.h"
#include "tuner/tuner.h"

namespace hone::driver {
namespace {

using quantize::MissingTimes;
using quantize::TimeSource;

// The log is opened when the first time is asked for, so a model that is refused leaves none behind.
class LocalTimes {
 public:
  LocalTimes(LayerTimeOptions options, const Callbacks& callbacks)
      : options_(std::move(options)), callbacks_(callbacks) {}

  absl::StatusOr<ScheduleBook> Read() {
    HONE_ASSIGN_OR_RETURN(Log * log, OpenLog());
    if (log == nullptr) return ScheduleBook();
    HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, log->AllBest());
    return ScheduleBook(records);
  }

  absl::Status Measure(const MissingTimes& missing) {
    const absl::StatusOr<std::vector<Target>> measurable = ResolveMeasurableCpus(missing.target.name, options_.threads);
    if (!measurable.ok() && noted_.insert(missing.target.name).second) {
      callbacks_.notice(absl::StrCat("times for ", missing.target.name, " that the log lacks are estimated, since ",
                                     measurable.status().message()));
    }
    HONE_ASSIGN_OR_RETURN(Log * log, OpenLog());
    if (!measurable.ok() || log == nullptr) return absl::OkStatus();
    std::vector<TuningTask> tasks;
    AddTuningTasks(missing.tasks, measurable->front(), options_.threads, tasks);
    LocalRunner runner({.command = options_.trial_command, .cancelled = callbacks_.cancelled});
    HONE_ASSIGN_OR_RETURN(const TuningReport report,
                          Tune(tasks, {.deadline = missing.deadline, .trials = 0}, runner, *log));
    return report.CheckDefaults();
  }

 private:
  // Null if the user has named no log, and the working folder takes none.
  absl::StatusOr<Log*> OpenLog() {
    if (!options_.log && !std::filesystem::exists(kDefaultLog) && access(".", W_OK) != 0) {
      if (noted_.insert(kDefaultLog).second)
        callbacks_.notice("no log can be made in this folder, so layers' times are estimated. Name one with --db");
      return nullptr;
    }
    if (!log_) {
      HONE_ASSIGN_OR_RETURN(Log log, Log::Open(options_.log.value_or(kDefaultLog), LogAccess::kCreate));
      log_ = std::make_unique<Log>(std::move(log));
    }
    return log_.get();
  }

  LayerTimeOptions options_;
  const Callbacks& callbacks_;
  std::unique_ptr<Log> log_;
  std::set<std::string> noted_;
};

// A farm takes whole models, so it gets the one that has the missing tasks, as a job without trials.
absl::Status MeasureOnFarm(FarmConnection& connection, const LayerTimeOptions& options, const MissingTimes& missing,
                           const Callbacks& callbacks) {
  TuningJob job = {.models = {.sizes = missing.sizes},
                   .cpus = missing.target.name,
                   .thread_counts = {options.threads},
                   .trials = 0,
                   .time_models = false};
  if (missing.deadline != absl::InfiniteFuture())
    job.budget = std::max(missing.deadline - absl::Now(), absl::Seconds(1));
  const std::string name = absl::StrCat(options.model_name, "_all_", missing.precision, ".onnx");
  HONE_ASSIGN_OR_RETURN(const v1::Job submitted, SubmitJob(connection, job, name, missing.file));
  HONE_ASSIGN_OR_RETURN(const TuningOutcome outcome,
                        FollowJob(connection, submitted.id(), {.cancelled = callbacks.cancelled}));
  return outcome.status;
}

absl::StatusOr<std::vector<Target>> CpusOfWorkers(FarmConnection& connection, int threads) {
  HONE_ASSIGN_OR_RETURN(const v1::ListResponse farm, connection.List());
  std::set<std::string> names;
  for (const v1::WorkerStatus& status : farm.workers()) {
    if (status.worker().threads() >= threads && status.worker().targets_size() > 0)
      names.insert(status.worker().targets(0).cpu());
  }
  if (names.empty())
    return Invalid("the farm has no worker for --threads ", threads, ". Start one, or name CPUs with --cpu");
  return ResolveCpus(absl::StrJoin(names, ","));
}

absl::StatusOr<TimeSource> OpenFarm(const ConnectionOptions& farm, const LayerTimeOptions& options,
                                    const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<FarmConnection> connection, Connect(farm));
  TimeSource source = {.threads = options.threads};
  HONE_ASSIGN_OR_RETURN(source.targets,
                        options.cpus ? ResolveCpus(*options.cpus) : CpusOfWorkers(*connection, options.threads));
  source.read = [connection]() -> absl::StatusOr<ScheduleBook> {
    HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, FetchBestRecords(*connection));
    return ScheduleBook(records);
  };
  source.measure = [connection, options, &callbacks](const MissingTimes& missing) {
    return MeasureOnFarm(*connection, options, missing, callbacks);
  };
  return source;
}

}  // namespace

absl::StatusOr<TimeSource> OpenTimeSource(const LayerTimeOptions& options, const Callbacks& callbacks) {
  if (options.farm) return OpenFarm(*options.farm, options, callbacks);
  const auto local = std::make_shared<LocalTimes>(options, callbacks);
  TimeSource source = {.threads = options.threads,
                       .read = std::bind_front(&LocalTimes::Read, local),
                       .measure = std::bind_front(&LocalTimes::Measure, local)};
  HONE_ASSIGN_OR_RETURN(source.targets, ResolveCpus(options.cpus.value_or("native")));
  return source;
}

}  // namespace hone::driver
