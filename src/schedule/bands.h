// Fusion by rows: a chain of tasks runs band by band, so that what passes between them stays in the L2 cache.
#pragma once

#include "src/schedule/plan.h"

namespace hone {

// Whether what `producer` hands to `consumer` outgrows the cache, and one of them is quick enough to wait for it.
bool WorthFusing(const Task& producer, const Task& consumer, int threads);

// `schedule` with units of a few whole rows. The register tile stays as it was tuned.
absl::StatusOr<Plan> PlanForBands(const Task& task, const Isa& isa, Schedule schedule);

// One member's work in one band. Its output lies in a buffer that slides down the image.
struct BandStep {
  int64_t first_unit = 0;

  int64_t end_unit = 0;
  int64_t buffer_start = 0;  // In bytes from the start of the whole output.
  // What the band before left in the buffer and this one needs too.
  int64_t kept_from = 0;
  int64_t kept_bytes = 0;
};

struct BandPlan {
  int64_t parts = 1;            // Threads share these. Each starts with empty buffers, and so repeats a few rows.
  int64_t bands = 1;            // In each part.
  std::vector<BandStep> steps;  // For each part, band and member.
  Shape buffer_bytes;           // For each member but the last.
};

// REQUIRES: each task reads the one before it as NHWC, and the plans are from PlanForBands.
BandPlan PlanBands(const std::vector<std::pair<Task, Plan>>& members, int threads);

}  // namespace hone
