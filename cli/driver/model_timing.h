// The end of a local job: has its models built and timed with and without tuning, and stores the outcome.
#pragma once

#include "absl/time/time.h"
#include "cli/driver/callbacks.h"
#include "tuner/log/log.h"
#include "tuner/models/model_timing.h"
#include "tuner/models/tunable.h"
#include "tuner/report.h"
#include "tuner/runner.h"

namespace hone::driver {

struct ModelToTime {
  TunableModel tunable;
  absl::StatusOr<ModelOutline> outline;
};

std::string NotTimed(const std::string& model, const std::string& target, absl::string_view cause);

// One trial for each model, CPU and thread count.
class ModelTrials {
 public:
  // The models must outlive it. `locked` records take the place of the log's, and are not changed.
  ModelTrials(const std::vector<ModelToTime>& models, const std::vector<Target>& targets,
              const std::set<int>& thread_counts, std::vector<BestRecord> locked);

  // What to keep back for them of a job's budget.
  absl::Duration TimeToKeep(absl::Duration budget) const;

  // A model that would take until after the deadline is timed briefly. A stored time of the same schedules serves
  // again.
  absl::Status Run(Runner& runner, Log& log, absl::Time deadline, const Callbacks& callbacks,
                   TuningReport& report) const;

 private:
  struct Trial {
    const ModelToTime* model;
    std::string target;
    int threads;
    absl::Duration brief;
    absl::Duration thorough;
  };

  absl::Duration Total(absl::Duration Trial::* part) const;

  std::vector<Trial> trials_;
  std::vector<BestRecord> locked_;
};

}  // namespace hone::driver
