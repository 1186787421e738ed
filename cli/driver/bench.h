// Compiles a model and times it on this machine.
#pragma once

#include "cli/driver/compile.h"
#include "cli/driver/models.h"

namespace hone::driver {

struct BenchOptions {
  ModelFile model;
  CompileOptions compile;
  std::vector<std::string> inputs;  // As in arrays.h. Without any, the inputs are random.
  bool profile = false;
};

// One kernel call of the model.
struct LayerTime {
  CallInfo call;
  int64_t macs = 0;
  double median_us = 0;
  double peak_share = 0;
};

// All calls of one operator, or of fused tasks with the same operators, such as "conv2d + depthwise".
struct KindTime {
  std::string kind;
  int64_t calls = 0;
  double us = 0;
  double share = 0;
};

// The slowest first.
std::vector<KindTime> TotalsByKind(const std::vector<LayerTime>& layers);

// A run of a decoder, with its caches in place.
struct StepTime {
  int64_t past = 0;
  int64_t tokens = 0;
  double median_ms = 0;
  int64_t bytes = 0;           // That it must read: the weights of its layers, and its caches.
  double bandwidth_share = 0;  // Those bytes a second, over what the threads can read at best.
};

struct Benchmark {
  std::string cpu;                       // Of the variant that the library chose.
  std::string isa;                       // That it ran with.
  std::map<std::string, int64_t> sizes;  // Of the open axes.
  int64_t runs = 0;
  double median_ms = 0;
  double min_ms = 0;
  double p90_ms = 0;
  int64_t tasks = 0;
  int64_t tuned_tasks = 0;
  int64_t macs = 0;
  double peak_macs_per_second = 0;  // Of one core.
  double peak_share = 0;            // Of the peak of as many cores as there are threads.
  std::vector<LayerTime> layers;    // Only with `profile`.
  // For a decoder without given inputs: a prompt, and single tokens. The figures above are those of the last.
  std::vector<StepTime> steps;
  double bytes_per_second = 0;  // The memory's, if there are steps.
};

absl::StatusOr<Benchmark> Bench(const BenchOptions& options, const Callbacks& callbacks);

}  // namespace hone::driver
