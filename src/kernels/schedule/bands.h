// Fusion by rows: a chain of tasks runs band by band, so that what passes between them stays in the L2 cache.
//
// The last member's units are shared out among the bands. Going backwards from there, each other member does the units
// that the next one reads and that no band before has done. Its output lies in a buffer that slides down the image:
//
//   row of the output     0 1 2 3 4 5 6 7
//   buffer in band 0     [n n n n]                 n: new in this band
//   buffer in band 1         [k k n n]             k: kept, and moved to the buffer's start
//   buffer in band 2             [k k n n]
#pragma once

#include "src/kernels/schedule/plan.h"

namespace hone {

struct ChainMember {
  const Task& task;
  const Plan& plan;
  int64_t pixel_bytes;  // From one pixel of its output to the next.
};

// One member's work in one band.
struct BandWork {
  int64_t first_unit = 0;
  int64_t end_unit = 0;
  int64_t buffer_start = 0;  // In bytes from the start of the whole output.
  // What the band before left in the buffer and this one needs too.
  int64_t kept_from = 0;
  int64_t kept_bytes = 0;
};

struct BandPlan {
  int64_t parts = 1;           // Threads share these. Each starts with empty buffers, and so repeats a few rows.
  int64_t bands = 1;           // In each part.
  std::vector<BandWork> work;  // For each part, band and member.
  IntList buffer_bytes;        // For each member but the last.
};

struct BandOptions {
  int threads = 1;
  // Of all buffers together. The rest of the cache is for weights, and for the chain's own input and output.
  int64_t band_bytes = kNominalL2Bytes * 5 / 8;

  auto operator<=>(const BandOptions&) const = default;
};

// REQUIRES: each task reads the one before it as NHWC, and the plans are of schedules from Plan::ScheduleForBands.
BandPlan PlanBands(const std::vector<ChainMember>& members, const BandOptions& options);

}  // namespace hone
