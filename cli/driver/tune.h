// A tuning job on this machine: the search, and then the timing of the built models, within one budget.
#pragma once

#include "absl/time/clock.h"
#include "cli/driver/schedules.h"
#include "cli/driver/tuning_job.h"

namespace hone::driver {

struct LocalTuningOptions {
  std::string log = kDefaultLog;           // Made if it is missing.
  std::vector<std::string> trial_command;  // Starts the measuring child, a program that calls ServeTrials.
  // Tasks that this lock file has are left alone. It need not exist.
  std::optional<std::string> lock_file;
  absl::Time start = absl::Now();  // The budget counts from here.
};

// Says so if `measured` is a CPU with AMX, less its tiles.
void NoteMissingTiles(const Target& measured, const std::string& machine, const Callbacks& callbacks);

// Results reach the log as they are found, so a job that is cancelled or killed can be taken up again.
absl::StatusOr<TuningOutcome> TuneLocally(const TuningJob& job, const LocalTuningOptions& options,
                                          const Callbacks& callbacks);

}  // namespace hone::driver
