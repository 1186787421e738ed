// Times a model under load, on this machine or on a farm.
#pragma once

#include "cli/driver/models.h"
#include "cli/driver/schedules.h"
#include "src/records/capacity.h"

namespace hone::driver {

struct CapacityJob {
  ModelFile model;
  // As ResolveCpus takes them. Without any, this machine's CPU; on a farm, those of its workers.
  std::optional<std::string> cpus;
  v1::CapacityQuestion question;
};

struct LocalCapacityOptions {
  std::string log = kDefaultLog;           // Made if it is missing. It takes the times, and gives the schedules.
  std::optional<std::string> lock_file;    // It gives the schedules instead.
  std::vector<std::string> trial_command;  // Starts the measuring child, a program that calls ServeTrials.
};

// Each time reaches the log as it is taken.
absl::StatusOr<std::vector<CpuCapacity>> TimeLoadsLocally(const CapacityJob& job, const LocalCapacityOptions& options,
                                                          const Callbacks& callbacks);

}  // namespace hone::driver
