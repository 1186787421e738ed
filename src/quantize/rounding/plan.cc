#include "src/quantize/rounding/plan.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "src/base/text.h"
#include "src/model/builder/deep_sums.h"
#include "src/model/builder/simplify.h"

namespace hone::quantize {
namespace {

// The form that a node can take among 8-bit tensors.
enum class Form : uint8_t {
  kNone,
  kLayer,
  kArithmetic,  // Its result has a scale of its own.
  kTail,        // A clamp that the layer or arithmetic before it applies while it rounds.
  kTable,       // A step of a function of one 8-bit tensor.
  kPicks,       // Its result has its inputs' scale.
};

bool IsLayer(const Graph& graph, const Node& node) {
  return node.As<op::Conv>() && IsFloat(graph.type(node.inputs[0]).dtype) &&
         graph.constant(node.inputs[1]) != nullptr && graph.constant(node.inputs[2]) != nullptr;
}

absl::StatusOr<std::set<int>> KeptOrigins(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<int> layers;
  for (const Node& node : graph.nodes) {
    if (IsLayer(graph, node)) layers.push_back(node.origin);
  }
  if (layers.empty())
    return Invalid(
        "the model has no convolution or dense layer with constant weights, so there is nothing to quantize");
  std::set<int> kept;
  for (const std::string& name : names) {
    bool found = false;
    for (const Node& node : graph.nodes) {
      if (graph.origins[node.origin].name != name) continue;
      kept.insert(node.origin);
      found = true;
    }
    if (found) continue;
    int64_t number = 0;
    if (!absl::SimpleAtoi(name, &number) || number < -std::ssize(layers) || number >= std::ssize(layers)) {
      return Invalid("--keep-float '", Printable(name),
                     "' is neither a node that is left after folding, nor a layer's number from 0 to ",
                     layers.size() - 1, ". The report lists the layers; the first is '",
                     graph.origins[layers.front()].name, "'");
    }
    kept.insert(layers[number < 0 ? number + std::ssize(layers) : number]);
  }
  if (std::ranges::all_of(layers, [&](int origin) { return kept.contains(origin); }))
    return Invalid("--keep-float leaves no layer to quantize");
  return kept;
}

std::vector<const Node*> FindTables(const Graph& graph, const std::set<int>& kept) {
  // Smaller tables save little, and are more likely to hold numbers that must stay exact, such as anchors.
  constexpr int64_t kShortestRow = 16;
  constexpr int64_t kFewestElements = 1 << 14;
  std::vector<const Node*> tables;
  for (const Node& node : graph.nodes) {
    const auto* gather = node.As<op::Gather>();
    const Array* table = gather != nullptr && gather->axis == 0 ? graph.constant(node.inputs[0]) : nullptr;
    if (table == nullptr || kept.contains(node.origin) || !IsFloat(table->dtype()) || table->shape().size() != 2)
      continue;
    if (table->shape()[1] >= kShortestRow && table->size() >= kFewestElements &&
        std::ranges::all_of(table->As<float>(), [](float value) { return std::isfinite(value); }))
      tables.push_back(&node);
  }
  return tables;
}

class QuantizationPlanner {
 public:
  QuantizationPlanner(const Graph& graph, std::set<int> kept)
      : graph_(graph),
        kept_(std::move(kept)),
        uses_(CountUses(graph)),
        tensors_(graph.tensors.size()),
        forms_(graph.nodes.size()) {
    for (TensorId id = 0; id < std::ssize(tensors_); ++id)
      tensors_[id].root = tensors_[id].leader = tensors_[id].end = id;
    std::set<int> with_maps;
    for (const Node& node : graph.nodes) {
      if (node.As<op::Map>()) with_maps.insert(node.origin);
      if (node.As<op::Clamp>() && uses_[node.inputs[0]] == 1) tensors_[node.inputs[0]].end = node.outputs[0];
      if (IsLayer(graph, node) && !kept_.contains(node.origin)) tensors_[node.inputs[0]].on_offer = true;
    }
    for (const Node& node : graph.nodes) {
      if (node.As<op::Reduce>() && with_maps.contains(node.origin)) composite_.insert(node.origin);
    }
  }

  QuantizationPlan Run() {
    for (size_t i = 0; i < forms_.size(); ++i) {
      forms_[i] = FormOf(graph_.nodes[i]);
      if (forms_[i] != Form::kNone) tensors_[graph_.nodes[i].outputs[0]].on_offer = true;
    }
    for (int64_t i = std::ssize(forms_) - 1; i >= 0; --i) {
      if (forms_[i] == Form::kLayer || forms_[i] == Form::kTail) RoundIfConvolution(graph_.nodes[i]);
      if (IsInteger(i)) AskForInputs(graph_.nodes[i], forms_[i]);
    }
    QuantizationPlan plan = {.groups = Groups(), .float_nodes = FloatNodes(), .tables = FindTables(graph_, kept_)};
    for (size_t i = 0; i < forms_.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (IsLayer(graph_, node))
        plan.layers.push_back({&node, tensors_[node.outputs[0]].end, forms_[i] == Form::kLayer});
    }
    return plan;
  }

 private:
  struct State {
    bool on_offer = false;   // It can be had in 8 bits at no further cost.
    bool needed = false;     // An integer node reads it, or rounds it.
    bool quantized = false;  // It is stored in 8 bits.
    bool unasked = false;    // It is, though no integer node reads it.
    bool rescales = false;   // It joins parts, and not all have its scale.
    TensorId root = 0;       // The tensor that it is a function of, element by element.
    TensorId leader = 0;     // Leads to the first of its scale group.
    TensorId end = 0;        // The result of the clamp that alone reads it.
  };

  // Those that are not constants.
  TensorIds ComputedData(const Node& node) const {
    TensorIds data;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if ((node.As<op::Map>() || IsDataInput(node.op, i)) && graph_.constant(node.inputs[i]) == nullptr)
        data.push_back(node.inputs[i]);
    }
    return data;
  }

  // As a normalization does that is spelt out in several nodes. A small variance would be rounded to 0.
  bool InvertsAStatistic(const Node& node, TensorId root) const {
    const Node* maker = graph_.producer(root);
    while (maker != nullptr && (maker->As<op::Reshape>() || maker->As<op::Transpose>()))
      maker = graph_.producer(maker->inputs[0]);
    const auto* map = node.As<op::Map>();
    return maker != nullptr && maker->As<op::Reduce>() && map != nullptr &&
           std::ranges::any_of(map->formula, [](const Operation& operation) {
             return operation.op == Opcode::kDiv || operation.op == Opcode::kSqrt;
           });
  }

  Form ElementwiseForm(const Node& node, const TensorIds& data) {
    const int producer = graph_.tensors[data[0]].producer;
    if (tensors_[data[0]].end == node.outputs[0] && producer >= 0 &&
        (forms_[producer] == Form::kLayer || forms_[producer] == Form::kArithmetic))
      return Form::kTail;
    const auto follows_root = [&](TensorId input) {
      return graph_.constant(input) != nullptr ? graph_.type(input).elements() == 1
                                               : tensors_[input].root == tensors_[data[0]].root;
    };
    if (std::ranges::all_of(node.inputs, follows_root)) {
      if (InvertsAStatistic(node, tensors_[data[0]].root)) return Form::kNone;
      tensors_[node.outputs[0]].root = tensors_[data[0]].root;
      return Form::kTable;
    }
    const Formula& formula = node.As<op::Map>()->formula;
    return data.size() == 2 && (IsBinary(formula, Opcode::kAdd) || IsBinary(formula, Opcode::kSub) ||
                                IsBinary(formula, Opcode::kMul))
               ? Form::kArithmetic
               : Form::kNone;
  }

  bool InputsAreOnOffer(const Node& node) const {
    const TensorIds data = ComputedData(node);
    return !data.empty() && std::ranges::all_of(data, [&](TensorId id) { return tensors_[id].on_offer; });
  }

  Form FormOf(const Node& node) {
    if (kept_.contains(node.origin) || composite_.contains(node.origin) || !IsFloat(graph_.type(node.outputs[0]).dtype))
      return Form::kNone;
    if (IsLayer(graph_, node)) return Form::kLayer;
    if (!InputsAreOnOffer(node)) return Form::kNone;
    const TensorIds data = ComputedData(node);
    if (node.As<op::Map>() || node.As<op::Clamp>()) return ElementwiseForm(node, data);
    if (node.As<op::Pad>())
      return data.size() == 1 && graph_.constant(node.inputs[1]) != nullptr &&
                     graph_.constant(node.inputs[1])->FloatAt(0) == 0
                 ? Form::kPicks
                 : Form::kNone;
    if (OnlyPicksValues(node.op))
      return node.As<op::Concat>() && data.size() < node.inputs.size() ? Form::kNone : Form::kPicks;
    const auto* reduce = node.As<op::Reduce>();
    return node.As<op::Pool>() || node.As<op::Resize>() || (reduce != nullptr && reduce->kind != op::Reduce::kProduct)
               ? Form::kArithmetic
               : Form::kNone;
  }

  bool IsInteger(size_t node) const {
    return forms_[node] == Form::kLayer ||
           (forms_[node] != Form::kNone && tensors_[graph_.nodes[node].outputs[0]].needed);
  }
  void Quantize(TensorId id) { tensors_[id].needed = tensors_[id].quantized = true; }

  // Runtimes take a convolution for an integer one only if its result is rounded. A dense layer can give its whole sum.
  void RoundIfConvolution(const Node& node) {
    const Node& maker = node.As<op::Clamp>() ? *graph_.producer(node.inputs[0]) : node;
    const TensorId result = node.outputs[0];
    if (tensors_[result].needed || !maker.As<op::Conv>() || maker.As<op::Conv>()->dense) return;
    Quantize(result);
    tensors_[result].unasked = true;
  }

  void AskForInputs(const Node& node, Form form) {
    for (const TensorId input : ComputedData(node)) {
      tensors_[input].needed = true;
      if (form != Form::kTail) Quantize(form == Form::kTable ? tensors_[input].root : input);
      if (form != Form::kPicks) continue;
      // Its other readers must not suffer from the range of the other parts.
      const bool keeps_its_scale = node.As<op::Concat>() && uses_[input] > 1;
      tensors_[node.outputs[0]].rescales |= keeps_its_scale;
      if (!keeps_its_scale) tensors_[LeaderOf(input)].leader = LeaderOf(node.outputs[0]);
    }
  }

  TensorId LeaderOf(TensorId id) {
    while (tensors_[id].leader != id) id = tensors_[id].leader = tensors_[tensors_[id].leader].leader;
    return id;
  }

  std::vector<ScaleGroup> Groups() {
    std::set<TensorId> outputs;
    for (const Port& port : graph_.outputs) outputs.insert(port.tensor);
    std::map<TensorId, ScaleGroup> by_leader;
    for (TensorId id = 0; id < std::ssize(tensors_); ++id) {
      if (!tensors_[id].quantized) continue;
      ScaleGroup& group = by_leader[LeaderOf(id)];
      const int producer = graph_.tensors[id].producer;
      group.members.push_back(id);
      if (producer < 0 || forms_[producer] != Form::kPicks || tensors_[id].rescales) group.sources.push_back(id);
      group.leaves_integers |= tensors_[id].unasked || outputs.contains(id);
    }
    std::vector<ScaleGroup> groups;
    groups.reserve(by_leader.size());
    for (auto& [leader, group] : by_leader) groups.push_back(std::move(group));
    return groups;
  }

  std::vector<FloatNode> FloatNodes() const {
    std::vector<FloatNode> nodes;
    std::set<int> listed;
    for (size_t i = 0; i < forms_.size(); ++i) {
      const Node& node = graph_.nodes[i];
      const bool computes = !OnlyPicksValues(node.op) && std::ranges::any_of(node.inputs, [&](TensorId id) {
        return IsFloat(graph_.type(id).dtype);
      });
      if (IsInteger(i) || !computes || !listed.insert(node.origin).second) continue;
      const bool has_a_form = !composite_.contains(node.origin) && !node.As<op::Conv>() && !node.As<op::MatMul>();
      nodes.push_back({graph_.origins[node.origin], kept_.contains(node.origin) ? "--keep-float names it"
                                                    : forms_[i] != Form::kNone  ? "its result is only needed in float"
                                                    : has_a_form && !InputsAreOnOffer(node)
                                                        ? "its input is float"
                                                        : "it has no integer form"});
    }
    return nodes;
  }

  const Graph& graph_;
  std::set<int> kept_;
  std::set<int> composite_;  // Origins, such as a softmax, whose inner values would not survive rounding.
  std::vector<int> uses_;
  std::vector<State> tensors_;
  std::vector<Form> forms_;  // Of the nodes.
};

}  // namespace

absl::StatusOr<QuantizationPlan> PlanQuantization(const Graph& graph, const std::vector<std::string>& keep_float) {
  HONE_ASSIGN_OR_RETURN(std::set<int> kept, KeptOrigins(graph, keep_float));
  return QuantizationPlanner(graph, std::move(kept)).Run();
}

absl::StatusOr<QuantizationPlan> PlanDynamicQuantization(const Graph& graph,
                                                         const std::vector<std::string>& keep_float) {
  HONE_ASSIGN_OR_RETURN(const std::set<int> kept, KeptOrigins(graph, keep_float));
  QuantizationPlan plan = {.tables = FindTables(graph, kept)};
  for (const Node& node : graph.nodes) {
    if (!IsLayer(graph, node)) continue;
    const char* why_float = kept.contains(node.origin)    ? "--keep-float names it"
                            : !node.As<op::Conv>()->dense ? "--method dynamic is for dense layers"
                            : graph.type(node.inputs[0]).shape.back().most() > passes::kSafeDepth
                                ? "its sums could exceed int32"
                                : nullptr;
    plan.layers.push_back({&node, node.outputs[0], why_float == nullptr});
    if (why_float != nullptr) plan.float_nodes.push_back({graph.origins[node.origin], why_float});
  }
  if (std::ranges::any_of(plan.layers, &PlannedLayer::integer)) return plan;
  return Invalid("--method dynamic quantizes dense layers, and finds none. Give --data, and leave --method out");
}

}  // namespace hone::quantize
