// What `hone tune` prints at the end, wherever the job ran.
#pragma once

#include "cli/commands.h"
#include "cli/driver/tuning_job.h"

namespace hone::cli {

// `log` says where the results are. `job` is a farm's.
void PrintTuningReport(const TuningReport& report, double seconds, const std::string& log, bool json,
                       std::optional<int64_t> job = std::nullopt);

// Updates the file of --lock, if the job has ended well. Gives the command's status.
absl::Status FinishTuning(const driver::TuningOutcome& outcome, const Flags& flags);

}  // namespace hone::cli
