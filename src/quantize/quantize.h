// From a float model and samples to a QDQ ONNX file, and a report on it.
#pragma once

#include "src/quantize/search/search.h"

namespace hone::quantize {

struct Options {
  RoundingOptions rounding;
  std::vector<std::string> keep_float;  // See FindParts.
  // Without one, each layer that can gets the precision that `rounding` names.
  std::optional<SearchOptions> search;

  // Only the methods that need no samples do without `data`, and only without a search. The report is on `test_data`,
  // or else on `data`, and so are the labels and the scorer.
  std::optional<std::filesystem::path> data;
  std::optional<std::filesystem::path> test_data;
  std::optional<std::filesystem::path> labels;
  Scorer scorer;
  SampleOptions samples;  // Its limit is for `data` alone.

  absl::Time start = absl::Now();
  absl::Duration budget = absl::InfiniteDuration();
  OnProgress on_progress = [](const char*, double) { return absl::OkStatus(); };
};

// A layer, or an attention.
struct PartSummary {
  Origin origin;
  std::string precision;  // As NameOf has it.
  std::string reason;
  std::optional<double> share_of_noise;  // If there was a search; see Reason.
  std::optional<double> decibels;        // After a layer, if there were samples.
  int place = 0;                         // Among the nodes, in the order in which they run.
};

struct TradeOff {
  double share_of_float_time = 1;
  Quality quality;
  bool is_chosen = false;
  // The precision of each.
  std::vector<std::string> layers;
  std::vector<std::string> attention;
};

struct QuantizedModel {
  std::string file;
  std::vector<PartSummary> layers;
  std::vector<PartSummary> attention;
  std::vector<FloatNode> float_nodes;
  int64_t samples = 0;             // Of `data`, if it was calibrated on.
  std::optional<Quality> quality;  // If there were samples.

  // If there was a search.
  std::optional<Bound> bound;
  int64_t confirmed_on = 0;
  std::vector<CpuTime> times;
  std::vector<TradeOff> curve;

  std::vector<std::string> notices;
};

// Open axes stay open in the file. Fails with kOutOfRange if that cannot be. REQUIRES: the model has one region.
absl::StatusOr<QuantizedModel> Quantize(const SizedModel& imported, const Options& options);

}  // namespace hone::quantize
