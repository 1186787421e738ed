// Makes this process a farm's worker.
#pragma once

#include "cli/driver/callbacks.h"
#include "worker/farm_worker.h"

namespace hone::driver {

struct WorkerOptions {
  ConnectionOptions farm;
  std::string cpus = "native";  // To measure for, as ResolveCpus takes them.
  int threads = 1;
  bool pin = true;                  // Claim a core for each thread, and pin the calling thread to those.
  std::optional<std::string> name;  // Without one, the host's name and the process id.
  std::string hone_version;
  std::vector<std::string> trial_command;  // Starts the measuring child, a program that calls ServeTrials.
  absl::Duration exit_when_idle = absl::InfiniteDuration();
  std::optional<std::string> alive_file;  // Rewritten every few seconds, for a liveness probe.

  // Told how the worker will present itself, before the first call to the server.
  std::function<void(const v1::Worker&)> on_ready = [](const v1::Worker&) {};
  std::function<void(int64_t assignment)> on_stored = [](int64_t) {};
};

// Works until it is cancelled or has been idle for too long. A trial that has begun is finished first.
absl::StatusOr<FarmWorker::Totals> Work(const WorkerOptions& options, const Callbacks& callbacks);

}  // namespace hone::driver
