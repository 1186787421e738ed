#include "cli/driver/worker.h"

#include <unistd.h>

#include <fstream>

#include "absl/time/clock.h"
#include "cli/driver/farm.h"
#include "cli/driver/local_runner.h"
#include "src/base/text.h"
#include "src/kernels/cpu/core_kinds.h"
#include "src/kernels/cpu/cpus.h"
#include "worker/cores.h"
#include "worker/host.h"

namespace hone::driver {
namespace {

constexpr absl::Duration kBetweenTouches = absl::Seconds(5);

// A file whose age shows whether the worker still runs. Without a path it does nothing.
class AliveFile {
 public:
  explicit AliveFile(std::optional<std::string> path) : path_(std::move(path)) {}

  absl::Status Touch() {
    if (!path_ || absl::Now() - touched_ < kBetweenTouches) return absl::OkStatus();
    touched_ = absl::Now();
    // WriteFile would wait for the disk, in the middle of a trial.
    const std::ofstream file(*path_);
    if (!file.good()) return ErrnoError("cannot write '" + *path_ + "'");
    return absl::OkStatus();
  }

 private:
  std::optional<std::string> path_;
  absl::Time touched_ = absl::InfinitePast();
};

absl::StatusOr<v1::Worker> DescribeWorker(const WorkerOptions& options, const std::vector<Target>& targets,
                                          const CoreClaim& cores, TrialProcess& process) {
  HONE_ASSIGN_OR_RETURN(v1::Worker description, DescribeHost(targets, process));
  const std::string default_name = absl::StrCat(description.machine().host(), "-", getpid());
  description.set_name(Printable(options.name.value_or(default_name)));
  description.set_hone_version(options.hone_version);
  description.set_threads(options.threads);
  description.mutable_pinned_to()->Add(cores.cpus.begin(), cores.cpus.end());
  return description;
}

}  // namespace

absl::StatusOr<FarmWorker::Totals> Work(const WorkerOptions& options, const Callbacks& callbacks) {
  // First, since Arm's two kinds of core differ in their names too.
  HONE_RETURN_IF_ERROR(KeepOffCpus(EfficiencyCpus(), options.threads));
  HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveMeasurableCpus(options.cpus, options.threads));
  if (const std::optional<std::string> notice = DescribeBorrowedName()) callbacks.notice(*notice);
  HONE_ASSIGN_OR_RETURN(const CoreClaim cores, options.pin ? ClaimCores(options.threads) : CoreClaim());
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<FarmConnection> connection, Connect(options.farm));

  const ScopedPhase phase(Phase::kWorkingForFarm, callbacks);
  AliveFile alive_file(options.alive_file);
  HONE_RETURN_IF_ERROR(alive_file.Touch());

  // The process polls this while it waits for a trial, which is the time to renew the lease. It never cancels.
  std::optional<FarmWorker> worker;
  const auto keep_alive = [&] {
    alive_file.Touch().IgnoreError();
    if (worker) worker->KeepAlive();
    return false;
  };
  TrialProcess process({.command = options.trial_command, .cancelled = keep_alive});
  HONE_ASSIGN_OR_RETURN(const v1::Worker description, DescribeWorker(options, targets, cores, process));
  options.on_ready(description);

  const auto measure = [&](const v1::TrialRequest& request) { return process.Run(request); };
  const v1::TrialRequest probe_request = ProbeRequest(targets.front());
  const auto probe = [&] {
    const absl::StatusOr<v1::TrialResult> result = process.Run(probe_request);
    return result.ok() ? SummarizeProbe(*result) : v1::Probe();
  };
  const auto stop = [&] {
    alive_file.Touch().IgnoreError();
    return callbacks.cancelled();
  };
  const FarmWorker::Options loop = {.description = description,
                                    .measure = measure,
                                    .probe = probe,
                                    .stop = stop,
                                    .exit_when_idle = options.exit_when_idle,
                                    .notice = callbacks.notice,
                                    .on_stored = options.on_stored};
  FarmWorker& running = worker.emplace(*connection, loop);
  HONE_RETURN_IF_ERROR(running.Run());
  return running.totals();
}

}  // namespace hone::driver
