// From a float model and samples to a QDQ ONNX file, and a report on it.
#pragma once

#include "src/model/graph/sized_model.h"
#include "src/quantize/quality.h"
#include "src/quantize/rounding/scales.h"

namespace hone::quantize {

struct Options {
  Method method = Method::kMinMax;
  double percentile = 99.999;
  double global_bound = 8;
  DType activations = DType::kUInt8;
  WeightOptions weights;
  std::vector<std::string> keep_float;  // See PlanQuantization.
  int threads = 1;

  // Only the global and the dynamic method do without `data`. The report is on `test_data`, or else on `data`.
  std::optional<std::filesystem::path> data;
  std::optional<std::filesystem::path> test_data;
  std::optional<std::filesystem::path> labels;
  SampleOptions samples;  // Its limit is for `data` alone.

  // Is told what is going on and the share of all passes that is done. It can end the work by failing.
  std::function<absl::Status(const char* stage, double done)> on_progress = [](const char*, double) {
    return absl::OkStatus();
  };
};

struct LayerSummary {
  Origin origin;
  bool integer = true;
  bool dense = false;
};

struct QuantizedModel {
  std::string file;
  std::vector<LayerSummary> layers;
  std::vector<FloatNode> float_nodes;
  int64_t calibration_samples = 0;
  std::optional<Quality> quality;  // If there were samples.
  std::vector<std::string> notices;
};

// Open axes stay open in the file. Fails with kOutOfRange if that cannot be. REQUIRES: the model has one region.
absl::StatusOr<QuantizedModel> Quantize(const SizedModel& imported, const Options& options);

}  // namespace hone::quantize
