// The range of each scale group.
#pragma once

#include "src/quantize/probe.h"
#include "src/quantize/rounding/plan.h"
#include "src/quantize/rounding/ranges.h"
#include "src/quantize/samples/samples.h"

namespace hone::quantize {

enum class Method : uint8_t { kMinMax, kPercentile, kKl, kGlobal, kDynamic };

// Is told of the samples that each run has used, and can end the work by failing.
using OnSamples = std::function<absl::Status(int64_t count)>;

inline int PassesOf(Method method) {
  return method == Method::kGlobal || method == Method::kDynamic ? 0 : method == Method::kMinMax ? 1 : 2;
}

// Each is [-bound, bound], less what its clamps rule out.
std::vector<Range> GlobalRanges(const Graph& graph, const std::vector<ScaleGroup>& groups, double bound);

// `probe` runs `graph`, and has the groups' sources. REQUIRES: the method makes passes.
absl::StatusOr<std::vector<Range>> Calibrate(const Graph& graph, const std::vector<ScaleGroup>& groups, Probe& probe,
                                             const Samples& samples, Method method, double percentile,
                                             const OnSamples& on_samples);

}  // namespace hone::quantize
