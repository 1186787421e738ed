// The fastest mix of precisions that is within a bound.
#pragma once

#include "src/quantize/quality/bound.h"
#include "src/quantize/search/time_source.h"
#include "src/quantize/search/units.h"
#include "src/quantize/search/workshop.h"

namespace hone::quantize {

struct SearchOptions {
  Bound bound;
  // Besides the usual one and float.
  std::set<Precision> precisions = {Precision::kDynamic, Precision::kWide, Precision::kFourBit};
  TimeSource times;
  bool wants_curve = false;
};

struct SearchSamples {
  Samples calibration;
  Exam search;
  std::optional<Exam> confirmation;  // Nothing if there are too few samples to spare any.
  Exam report;
};

struct CpuTime {
  std::string cpu;
  int threads = 1;
  double float_us = 0;
  double quantized_us = 0;
  bool is_logged = false;  // If not, some tasks' times are estimates.
};

// A mix that was built, and run on the report's samples.
struct CurvePoint {
  Mix mix;
  double share_of_float_time = 1;
  Quality quality;
  bool is_chosen = false;
};

struct Reason {
  std::string words;
  double share_of_noise = 0;  // That it would make, if all units had their usual precision.
};

struct SearchResult {
  Mix mix;
  Quality quality;  // On the report's samples.
  int64_t confirmed_on = 0;
  std::map<const Node*, Reason> reasons;  // For the nodes of all units.
  std::vector<CpuTime> times;
  std::vector<CurvePoint> curve;  // From the fastest to float.
};

// Fails if not even the float model is within the bound.
absl::StatusOr<SearchResult> SearchPrecisions(const Workshop& shop, const Mix& fullest, const SearchSamples& samples,
                                              const SearchOptions& options);

}  // namespace hone::quantize
