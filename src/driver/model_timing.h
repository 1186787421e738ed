// The end of a local job: has its models built and timed with and without tuning, and stores the outcome.
#pragma once

#include "absl/time/time.h"
#include "src/driver/callbacks.h"
#include "src/import/tunable.h"
#include "src/tuner/report.h"
#include "src/tuner/runner.h"
#include "src/tuning_log/log.h"

namespace hone::driver {

struct ModelToTime {
  TunableModel tunable;
  absl::StatusOr<v1::ModelStructure> structure;
  std::vector<std::string> node_names;
};

// Nothing if the model cannot be built. It keeps none of the weights.
std::optional<ModelToTime> PrepareTiming(const ImportedModel& imported, const TunableModel& tunable);

// What to keep back of a budget for each CPU and thread count.
absl::Duration ModelTimingTime(const std::vector<ModelToTime>& models, bool brief);

std::string NotTimed(const std::string& model, const std::string& target, absl::string_view cause);

// For each CPU and thread count of the report. A stored time of the same schedules serves again. A model that would
// take past `deadline` is timed briefly.
absl::Status TimeModels(const std::vector<ModelToTime>& models, Runner& runner, Log& log, absl::Time deadline,
                        const Callbacks& callbacks, TuningReport& report);

}  // namespace hone::driver
