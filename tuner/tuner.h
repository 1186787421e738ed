// A tuning job in one process: measures one request after another, and keeps the log up to date as it goes.
#pragma once

#include <functional>

#include "tuner/log/log.h"
#include "tuner/report.h"
#include "tuner/runner.h"
#include "tuner/task_search.h"

namespace hone {

inline constexpr absl::Duration kDefaultBudget = absl::Seconds(90);

struct TuningOptions {
  absl::Time deadline = absl::InfiniteFuture();  // Final retiming included.
  std::optional<int64_t> trials;                 // See Allowance::trials.
  Strategy strategy = Strategy::kModel;
  uint64_t seed = 0;
};

// `on_progress` is called after each measurement.
absl::StatusOr<TuningReport> Tune(const std::vector<TuningTask>& tasks, const TuningOptions& options, Runner& runner,
                                  Log& log, const std::function<void(const TuningReport&)>& on_progress = nullptr);

}  // namespace hone
