// The float model, compiled once, in which any tensors can be rounded and any layers' weights replaced for one run.
// The weights and the steps are further inputs, so trying a choice takes a run and no build.
#pragma once

#include "src/quantize/probe.h"
#include "src/quantize/rounding/recipe.h"

namespace hone::quantize {

// Values are rounded to whole steps, and kept between `lowest` and `highest` of them.
struct Grid {
  std::vector<float> steps;  // For each channel, as ChannelsOf counts them.
  float lowest = 0;
  float highest = 0;
};

struct Disturbance {
  std::map<TensorId, Grid> grids;
  std::map<const Node*, RealLayer> layers;  // Those whose weights cannot be swapped are left as they are.
};

class Simulator {
 public:
  // A tensor that is `roundable` is rounded for the readers that the plan gives its integer form, and for layers.
  static absl::StatusOr<Simulator> Compile(const SizedModel& model, const QuantizationPlan& plan,
                                           const TensorIds& roundable, const std::vector<const Node*>& layers,
                                           const TensorIds& watched);
  // Those of a very large layer cannot.
  static bool CanSwapWeights(const Graph& graph, const Node& layer);

  // Gives the watched tensors.
  absl::StatusOr<std::vector<Array>> Run(std::vector<Array> inputs, const Disturbance& disturbance);

 private:
  class GraphMaker;

  Probe probe_;
  std::vector<Array> undisturbed_;  // The further inputs.
  // The first of a tensor's three, and of a layer's two, among those.
  std::map<TensorId, size_t> grid_places_;
  std::map<const Node*, size_t> layer_places_;
};

}  // namespace hone::quantize
