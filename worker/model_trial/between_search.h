// The search between layers: it changes tasks' records one move at a time, and keeps what makes the model faster.
#pragma once

#include "absl/time/time.h"
#include "worker/model_trial/moves.h"

namespace hone {

// Runs one kernel against the reference.
using ScheduleCheck = std::function<absl::Status(const Task&, const ValueClass&, const Schedule&)>;

struct BetweenOptions {
  VariantOptions variant;
  RunnersUp runners_up;
  absl::Duration budget;
  ScheduleCheck check;  // No schedule is taken that has not passed it.
};

struct BetweenOutcome {
  // For the records as they were. None, unless the whole model is faster with them.
  Verdicts verdicts;
  std::set<std::string> weighed;  // The keys of tasks for which it tried a move.
  bool tried_all = false;
};

// Fails if a move changes the model's output. Open axes have their usual sizes.
// REQUIRES: the model has been optimized, and this machine runs the target.
absl::StatusOr<BetweenOutcome> SearchBetweenLayers(const SizedModel& model, const ScheduleBook& book,
                                                   const BetweenOptions& options);

}  // namespace hone
