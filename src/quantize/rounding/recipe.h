// From a mix of precisions to the scales and the integer weights of its file.
#pragma once

#include "src/quantize/rounding/calibration.h"

namespace hone::quantize {

// Also a table.
struct RoundedLayer {
  Precision precision = Precision::kStatic;
  IntegerWeights integers;
  Quantization wide_input;  // For Precision::kWide, to uint16.
};

// All that a file has besides its graph. The default one leaves it in float.
struct Rounding {
  QuantizationPlan plan;
  DType dtype = DType::kUInt8;
  std::map<TensorId, Quantization> scales;  // Of the members of the plan's groups.
  ChannelFactors factors;
  std::map<const Node*, RoundedLayer> layers;
};

// Float weights and a float bias.
struct RealLayer {
  Array weights;
  Array bias;
};

// It is calibrated once, for the mix with the most static nodes. A tensor then has the same scale and factors in each.
class Recipe {
 public:
  // The graph and its parts must outlive it.
  Recipe(const Graph& graph, const Parts& parts, RoundingOptions options, Calibration calibration)
      : graph_(graph), parts_(parts), options_(options), calibration_(std::move(calibration)) {}

  Rounding For(const Mix& mix);

  const RoundingOptions& options() const { return options_; }
  const ChannelFactors& factors() const { return calibration_.factors; }
  // REQUIRES: the tensor is in a group.
  Quantization ScaleOf(TensorId id) const { return ActivationScale(calibration_.ranges.at(id), options_.activations); }
  // What a float layer needs to make the same errors in its weights. REQUIRES: the precision is not float.
  RealLayer InEffect(const Node& layer, Precision precision);

 private:
  const RoundedLayer& Rounded(const Node& layer, Precision precision, bool gives_integers);
  // The layer whose blocks serve as this table too, since the two are tied; or else the node itself.
  const Node& OwnerOfTable(const Node& gather, const Mix& mix);
  RoundedLayer Round(const Node& layer, Precision precision, bool gives_integers) const;
  std::span<const float> InputFactors(const Node& layer, Precision precision) const;

  const Graph& graph_;
  const Parts& parts_;
  RoundingOptions options_;
  Calibration calibration_;
  std::map<std::tuple<const Node*, Precision, bool>, RoundedLayer> rounded_;
};

}  // namespace hone::quantize
