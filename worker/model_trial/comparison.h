// The last word on tuned schedules: the model built with them, timed in alternation with the model built without.
#pragma once

#include "absl/time/time.h"
#include "src/compiler/library/library.h"
#include "src/kernels/task/extract.h"

namespace hone {

// One kernel's calls for one layer.
struct TimedLayer {
  CallInfo call;
  double share = 0;
};

struct ModelComparison {
  double default_us = 0;
  double tuned_us = 0;     // Without the demoted schedules.
  double spread = 0;       // Of their ratio, as a share of it.
  bool disturbed = false;  // The last times are from a machine that was not quiet, and have judged nothing.
  std::vector<Demotion> demotions;
  std::vector<TimedLayer> layers;  // Of the tuned model, in order.
};

struct ComparisonOptions {
  Target target;
  int threads = 1;
  // Only schedules that were measured on this CPU can be demoted: it knows nothing of another's caches.
  std::string cpu;
  int64_t weight_room = BuildOptions().weight_room;
  bool brief = false;  // Takes a few rounds, which are too few to demote anything.
  std::function<bool()> is_quiet = [] { return true; };
  absl::Duration patience = absl::Seconds(8);  // For rounds that are taken again, because the machine was not quiet.
};

// Fails if the two builds' outputs differ. Open axes have their usual sizes. REQUIRES: this machine runs the target.
absl::StatusOr<ModelComparison> CompareWithDefault(const SizedModel& imported, ScheduleBook book,
                                                   const ComparisonOptions& options);

// About how long the steps of a model's trial take on a slow core.
struct TimingCosts {
  absl::Duration brief;
  absl::Duration thorough;
};
TimingCosts EstimateCosts(const std::vector<TaskUses>& tasks, const Isa& isa, int threads);

}  // namespace hone
