#include "src/quantize/search/simulator.h"

#include "src/model/graph/functions.h"
#include "src/model/passes/rewriter.h"

namespace hone::quantize {

class Simulator::GraphMaker {
 public:
  // `copy` is the graph with other outputs.
  GraphMaker(const Graph& graph, const Graph& copy, const QuantizationPlan& plan, Simulator& simulator)
      : graph_(graph), copy_(copy), plan_(plan), simulator_(simulator), rewriter_(copy), b_(rewriter_.builder()) {}

  absl::StatusOr<Graph> Run(const TensorIds& roundable, const std::vector<const Node*>& layers) {
    for (const TensorId id : roundable) {
      simulator_.grid_places_[id] = further_inputs_.size();
      for (const Shape& shape : {Shape{ChannelsOf(graph_.type(id))}, Shape(), Shape()})
        AddInput(Array({DType::kFloat32, shape}));
    }
    for (const Node* layer : layers) {
      if (!CanSwapWeights(graph_, *layer)) continue;
      simulator_.layer_places_[layer] = further_inputs_.size();
      for (const size_t input : {1, 2}) AddInput(*graph_.constant(layer->inputs[input]));
    }
    for (const TensorId id : roundable) {
      if (graph_.producer(id) == nullptr && graph_.tensors[id].body == 0)
        rewriter_.Replace(id, OfferRounded(id, rewriter_.Translate(id)));
    }
    rewriter_.set_parameter_rule([&](TensorId id, TensorId values) { return OfferRounded(id, values); });
    return rewriter_.RunForAllOutputs([&](const Node& copied, const TensorIds& inputs) {
      return std::optional(AddNode(graph_.nodes[&copied - copy_.nodes.data()], inputs));
    });
  }

 private:
  void AddInput(const Array& undisturbed) {
    further_inputs_.push_back(b_.Input(undisturbed.type()));
    b_.graph().inputs.push_back({absl::StrCat("disturbance ", further_inputs_.size()), further_inputs_.back()});
    simulator_.undisturbed_.push_back(undisturbed);
  }

  TensorIds AddNode(const Node& node, TensorIds inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool wants_rounded = node.As<op::Conv>() || plan_.ReadsIntegers(node, node.inputs[i]);
      if (wants_rounded && rounded_.contains(node.inputs[i])) inputs[i] = rounded_.at(node.inputs[i]);
    }
    if (const auto place = simulator_.layer_places_.find(&node); place != simulator_.layer_places_.end())
      inputs = {inputs[0], further_inputs_[place->second], further_inputs_[place->second + 1]};
    TensorIds results = b_.AddWithOutputs(node.op, inputs, node.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) results[i] = OfferRounded(node.outputs[i], results[i]);
    return results;
  }

  // Gives what the readers of its real values get. A step of 0 leaves the values as they are.
  TensorId OfferRounded(TensorId id, TensorId values) {
    if (!simulator_.grid_places_.contains(id)) return values;
    const std::span<const TensorId> grid = std::span(further_inputs_).subspan(simulator_.grid_places_.at(id));
    const TensorId rounded = b_.MapAll({values, grid[0], grid[1], grid[2]}, [](const std::vector<Expr>& in) {
      return Select(0 < in[1], Round(Min(Max(in[0] / in[1], in[2]), in[3])) * in[1], in[0]);
    });
    rounded_[id] = b_.Reshape(rounded, b_.shape(values));
    return plan_.only_integers.contains(id) ? rounded_.at(id) : values;
  }

  const Graph& graph_;
  const Graph& copy_;
  const QuantizationPlan& plan_;
  Simulator& simulator_;
  Rewriter rewriter_;
  GraphBuilder& b_;
  TensorIds further_inputs_;
  std::map<TensorId, TensorId> rounded_;
};

bool Simulator::CanSwapWeights(const Graph& graph, const Node& layer) {
  return TakesArrivingWeights(*layer.As<op::Conv>(), graph.type(layer.inputs[1]));
}

absl::StatusOr<Simulator> Simulator::Compile(const SizedModel& model, const QuantizationPlan& plan,
                                             const TensorIds& roundable, const std::vector<const Node*>& layers,
                                             const TensorIds& watched) {
  Simulator simulator;
  SizedModel disturbed = model;
  Graph& graph = disturbed.regions[0];
  graph.outputs.clear();
  for (const TensorId id : watched) graph.outputs.push_back({"", id});
  HONE_ASSIGN_OR_RETURN(graph, GraphMaker(model.graph(), graph, plan, simulator).Run(roundable, layers));
  HONE_ASSIGN_OR_RETURN(simulator.probe_, Probe::Compile(std::move(disturbed), {}));
  return simulator;
}

absl::StatusOr<std::vector<Array>> Simulator::Run(std::vector<Array> inputs, const Disturbance& disturbance) {
  const size_t own_inputs = inputs.size();
  inputs.insert(inputs.end(), undisturbed_.begin(), undisturbed_.end());
  const std::span<Array> further = std::span(inputs).subspan(own_inputs);
  for (const auto& [id, grid] : disturbance.grids) {
    const size_t place = grid_places_.at(id);
    further[place] = Array::FromFloats({std::ssize(grid.steps)}, grid.steps);
    further[place + 1] = Array::FromFloats({}, {grid.lowest});
    further[place + 2] = Array::FromFloats({}, {grid.highest});
  }
  for (const auto& [node, layer] : disturbance.layers) {
    if (!layer_places_.contains(node)) continue;
    further[layer_places_.at(node)] = layer.weights;
    further[layer_places_.at(node) + 1] = layer.bias;
  }
  HONE_RETURN_IF_ERROR(probe_.Run(inputs));
  return probe_.results();
}

}  // namespace hone::quantize
