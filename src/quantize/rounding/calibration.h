// What the samples say of a plan's tensors: their ranges, and the factors of their channels.
#pragma once

#include "src/quantize/float_model.h"
#include "src/quantize/pace.h"
#include "src/quantize/rounding/equalization.h"
#include "src/quantize/rounding/scales.h"

namespace hone::quantize {

// kAuto has the sparing style, equalizes channels, corrects biases, and takes the ranges with the least error. The
// others have the plain style, and do none of that.
enum class Method : uint8_t { kAuto, kMinMax, kPercentile, kKl, kGlobal, kDynamic, kWeights };

struct RoundingOptions {
  Method method = Method::kAuto;
  double percentile = 99.999;
  double global_bound = 8;
  DType activations = DType::kUInt8;  // Of static nodes.
  WeightOptions weights;

  Style style() const { return method == Method::kAuto ? Style::kSparing : Style::kPlain; }
  bool needs_samples() const { return method != Method::kGlobal && !is_for_dense_layers(); }
  // These store no activation as integers.
  bool is_for_dense_layers() const { return method == Method::kDynamic || method == Method::kWeights; }
};

// "int8", "dynamic", "int16", "int4" or "float". That of a static node follows the options.
const char* NameOf(Precision precision, const RoundingOptions& options);

struct Calibration {
  std::map<TensorId, Range> ranges;  // Of the integer form of each member of a group.
  ChannelFactors factors;
  Statistics statistics;
  // For each channel of each layer's input: by how much rounding raises the mean of its integer form.
  std::map<TensorId, std::vector<float>> shifts;
};

// For rounding the real values to 16 bits.
Range WideRange(const ChannelStatistics& statistics);

// The groups' sources, and the layers' inputs.
TensorIds ObservedTensors(const Parts& parts, const QuantizationPlan& plan);

// Each range is [-bound, bound], less what its clamps rule out.
Calibration CalibrateGlobally(const Graph& graph, const QuantizationPlan& plan, double bound);

// `exact` runs `graph`, and shows the ObservedTensors and the layers' results. REQUIRES: the method needs samples.
absl::StatusOr<Calibration> Calibrate(const Graph& graph, const Parts& parts, const QuantizationPlan& plan,
                                      const RoundingOptions& options, FloatModel& exact, const Samples& samples,
                                      Pace& pace);

}  // namespace hone::quantize
