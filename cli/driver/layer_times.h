// The times that the search for precisions goes by, from a log or a farm, which also takes those that are missing.
#pragma once

#include "cli/driver/schedules.h"
#include "src/quantize/search/time_source.h"

namespace hone::driver {

struct LayerTimeOptions {
  std::string model_name;  // For a farm's jobs.
  // As ResolveCpus takes them. Without any, this machine's CPU; on a farm, those of its workers.
  std::optional<std::string> cpus;
  int threads = 1;
  std::optional<std::string> log;  // Made if it is missing. Without one, kDefaultLog.
  std::optional<ConnectionOptions> farm;
  std::vector<std::string> trial_command;  // See LocalTuningOptions.
};

// `callbacks` must outlive the result.
absl::StatusOr<quantize::TimeSource> OpenTimeSource(const LayerTimeOptions& options, const Callbacks& callbacks);

}  // namespace hone::driver
