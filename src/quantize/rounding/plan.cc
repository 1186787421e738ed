#include "src/quantize/rounding/plan.h"

#include <algorithm>

#include "src/model/builder/simplify.h"
#include "src/quantize/disjoint_sets.h"

namespace hone::quantize {
namespace {

// The form that a node can take among integer tensors.
enum class Form : uint8_t {
  kNone,
  kLayer,
  kProduct,     // Of two activations. Its result is float.
  kArithmetic,  // Its result has a scale of its own.
  kGate,        // It multiplies an integer tensor by a smaller float one, as in a squeeze-and-excite block.
  kTail,        // A clamp that the layer or arithmetic before it applies while it rounds.
  kTable,       // In the plain style, a step of a function of one 8-bit tensor.
  kFormula,  // In the sparing style, float steps that join the kernel before them, which can then round their result.
  kPicks,    // Its result has its inputs' scale.
};

class QuantizationPlanner {
 public:
  QuantizationPlanner(const Graph& graph, const Parts& parts, const Mix& mix, Style style)
      : graph_(graph),
        parts_(parts),
        mix_(mix),
        style_(style),
        uses_(CountUses(graph)),
        tensors_(graph.tensors.size()),
        forms_(graph.nodes.size()),
        shared_scales_(graph.tensors.size()) {
    for (TensorId id = 0; id < std::ssize(tensors_); ++id) tensors_[id].root = tensors_[id].end = id;
    for (const Port& port : graph.outputs) tensors_[port.tensor].is_output = true;
    std::set<int> with_maps;
    for (const Node& node : graph.nodes) {
      if (node.As<op::Map>()) with_maps.insert(node.origin);
      if (node.As<op::Clamp>() && uses_[node.inputs[0]] == 1) tensors_[node.inputs[0]].end = node.outputs[0];
      if (node.As<op::Conv>() && IsStatic(node))
        tensors_[node.inputs[0]].on_offer = tensors_[node.inputs[0]].feeds_a_layer = true;
    }
    for (const Node& node : graph.nodes) {
      if (node.As<op::Reduce>() && with_maps.contains(node.origin)) composite_.insert(node.origin);
    }
  }

  QuantizationPlan Run() {
    for (size_t i = 0; i < forms_.size(); ++i) {
      forms_[i] = FormOf(graph_.nodes[i]);
      if (forms_[i] != Form::kNone && forms_[i] != Form::kProduct) tensors_[graph_.nodes[i].outputs[0]].on_offer = true;
    }
    for (int64_t i = std::ssize(forms_) - 1; i >= 0; --i) {
      if (style_ == Style::kPlain && (forms_[i] == Form::kLayer || forms_[i] == Form::kTail))
        RoundIfConvolution(graph_.nodes[i]);
      if (IsInteger(i)) MakeInteger(graph_.nodes[i], forms_[i]);
    }
    DropRealValues();
    if (style_ == Style::kSparing) SumIntegersWhereTheyLie();
    for (size_t i = 0; i < forms_.size(); ++i) {
      if (CanChangeFactors(graph_.nodes[i], forms_[i])) plan_.changing_factors.insert(&graph_.nodes[i]);
    }
    plan_.groups = Groups();
    plan_.float_nodes = FloatNodes();
    return std::move(plan_);
  }

 private:
  struct State {
    bool is_output = false;
    bool feeds_a_layer = false;  // A static one, so it is stored as integers whatever else reads it.
    bool on_offer = false;       // It can be had as integers at no further cost.
    bool needed = false;         // An integer node reads it, or rounds it.
    bool quantized = false;      // It is stored as integers.
    bool unasked = false;        // It is, though no integer node reads it.
    bool rescales = false;       // It joins parts, and not all have its scale.
    TensorId root = 0;           // The tensor that it is a function of, element by element.
    TensorId end = 0;            // The result of the clamp that alone reads it.
  };

  bool IsStatic(const Node& node) const { return PrecisionIn(mix_, node) == Precision::kStatic; }
  Form FormOfMaker(TensorId id) const {
    const int producer = graph_.tensors[id].producer;
    return producer < 0 ? Form::kNone : forms_[producer];
  }

  // Those that are not constants.
  TensorIds ComputedData(const Node& node) const {
    TensorIds data;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if ((IsOneOf<op::Map, op::MatMul>(node.op) || IsDataInput(node.op, i)) &&
          graph_.constant(node.inputs[i]) == nullptr)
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

  bool InputsAreOnOffer(const Node& node) const {
    const TensorIds data = ComputedData(node);
    return !data.empty() && std::ranges::all_of(data, [&](TensorId id) { return tensors_[id].on_offer; });
  }

  bool IsBinaryOn(const Node& node, Opcode opcode) const {
    return node.As<op::Map>() && IsBinary(node.As<op::Map>()->formula, opcode) && ComputedData(node).size() == 2;
  }

  // The larger factor, if the node is a product whose other factor is broadcast.
  std::optional<TensorId> GatedInput(const Node& node) const {
    if (!IsBinaryOn(node, Opcode::kMul)) return std::nullopt;
    const auto is_whole = [&](TensorId id) { return graph_.type(id).shape == graph_.type(node.outputs[0]).shape; };
    if (std::ranges::count_if(node.inputs, is_whole) != 1) return std::nullopt;
    return *std::ranges::find_if(node.inputs, is_whole);
  }

  Form PlainForm(const Node& node, const TensorIds& data) {
    const auto follows_root = [&](TensorId input) {
      return graph_.constant(input) != nullptr ? graph_.type(input).elements() == 1
                                               : tensors_[input].root == tensors_[data[0]].root;
    };
    if (std::ranges::all_of(node.inputs, follows_root)) {
      if (InvertsAStatistic(node, tensors_[data[0]].root)) return Form::kNone;
      tensors_[node.outputs[0]].root = tensors_[data[0]].root;
      return Form::kTable;
    }
    return IsBinaryOn(node, Opcode::kAdd) || IsBinaryOn(node, Opcode::kSub) || IsBinaryOn(node, Opcode::kMul)
               ? Form::kArithmetic
               : Form::kNone;
  }

  // A sum is an integer one where that rounds nothing which others read, and keeps no formula from joining a layer.
  Form SparingForm(const Node& node, const TensorIds& data) const {
    const auto rounds_for_free = [&](TensorId id) {
      return tensors_[id].feeds_a_layer || (uses_[id] == 1 && FormOfMaker(id) != Form::kFormula);
    };
    const bool is_sum = IsBinaryOn(node, Opcode::kAdd) || IsBinaryOn(node, Opcode::kSub);
    return is_sum && std::ranges::all_of(data, rounds_for_free) ? Form::kArithmetic : Form::kFormula;
  }

  Form ElementwiseForm(const Node& node, const TensorIds& data) {
    const Form before = FormOfMaker(data[0]);
    if (tensors_[data[0]].end == node.outputs[0] && (before == Form::kLayer || before == Form::kArithmetic))
      return Form::kTail;
    return style_ == Style::kPlain ? PlainForm(node, data) : SparingForm(node, data);
  }

  Form FormOf(const Node& node) {
    if (node.As<op::Conv>()) return IsStatic(node) ? Form::kLayer : Form::kNone;
    if (node.As<op::MatMul>()) return IsStatic(node) ? Form::kProduct : Form::kNone;
    if (parts_.kept.contains(node.origin) || composite_.contains(node.origin) ||
        !IsFloat(graph_.type(node.outputs[0]).dtype))
      return Form::kNone;
    if (const std::optional<TensorId> gated = GatedInput(node); gated && style_ == Style::kSparing)
      return tensors_[*gated].on_offer ? Form::kGate : Form::kNone;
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
    const Form form = forms_[node];
    if (form == Form::kLayer || form == Form::kProduct) return true;
    return form != Form::kNone && form != Form::kFormula && tensors_[graph_.nodes[node].outputs[0]].needed;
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

  void MakeInteger(const Node& node, Form form) {
    const TensorId result = node.outputs[0];
    if (form != Form::kProduct && tensors_[result].needed) plan_.made_as_integers.insert(result);
    for (const TensorId input : ComputedData(node)) {
      if (form == Form::kGate && input != GatedInput(node)) continue;
      plan_.integer_reads.emplace(&node, input);
      tensors_[input].needed = true;
      if (form != Form::kTail) Quantize(form == Form::kTable ? tensors_[input].root : input);
      if (form != Form::kPicks) continue;
      // Its other readers must not suffer from the range of the other parts.
      const bool keeps_its_scale = node.As<op::Concat>() && uses_[input] > 1;
      tensors_[result].rescales |= keeps_its_scale;
      if (!keeps_its_scale) shared_scales_.Join(input, result);
    }
  }

  // What a float kernel makes lies in memory as floats anyway, so its float readers need not suffer from the rounding.
  void DropRealValues() {
    for (TensorId id = 0; id < std::ssize(tensors_); ++id) {
      const Form maker = FormOfMaker(id);
      const bool is_stored_as_floats =
          maker == Form::kNone || maker == Form::kProduct || (maker == Form::kFormula && tensors_[id].is_output);
      if (tensors_[id].quantized && (style_ == Style::kPlain || !is_stored_as_floats)) plan_.only_integers.insert(id);
    }
  }

  // A mean whose result is wanted in float would otherwise have its whole input turned back into floats.
  void SumIntegersWhereTheyLie() {
    for (size_t i = 0; i < forms_.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (forms_[i] != Form::kArithmetic || !node.As<op::Reduce>() || !plan_.only_integers.contains(node.inputs[0]))
        continue;
      plan_.integer_reads.emplace(&node, node.inputs[0]);
      plan_.made_as_integers.insert(node.outputs[0]);
    }
  }

  bool CanChangeFactors(const Node& node, Form form) const {
    const SizeList& result = graph_.type(node.outputs[0]).shape;
    if (!plan_.made_as_integers.contains(node.outputs[0]) || result.empty()) return false;
    if (const auto* reduce = node.As<op::Reduce>())
      return form == Form::kArithmetic && reduce->end_axis < std::ssize(result);
    return form == Form::kGate && std::ranges::all_of(node.inputs, [&](TensorId id) {
             return graph_.type(id).rank() > 0 && graph_.type(id).shape.back() == result.back();
           });
  }

  std::vector<ScaleGroup> Groups() {
    std::map<TensorId, ScaleGroup> by_leader;
    for (TensorId id = 0; id < std::ssize(tensors_); ++id) {
      if (!tensors_[id].quantized) continue;
      ScaleGroup& group = by_leader[shared_scales_.LeaderOf(id)];
      group.members.push_back(id);
      if (FormOfMaker(id) != Form::kPicks || tensors_[id].rescales) group.sources.push_back(id);
      group.leaves_integers |= tensors_[id].unasked || tensors_[id].is_output;
    }
    std::vector<ScaleGroup> groups;
    groups.reserve(by_leader.size());
    for (auto& [leader, group] : by_leader) groups.push_back(std::move(group));
    return groups;
  }

  const char* WhyFloat(const Node& node, Form form) const {
    if (parts_.kept.contains(node.origin)) return parts_.kept.at(node.origin);
    if (form != Form::kNone) return "its result is only needed in float";
    const bool has_a_form = !composite_.contains(node.origin) && !node.As<op::Conv>() && !node.As<op::MatMul>();
    return has_a_form && !InputsAreOnOffer(node) ? "its input is float" : "it has no integer form";
  }

  std::vector<FloatNode> FloatNodes() const {
    std::vector<FloatNode> nodes;
    std::set<int> listed;
    for (size_t i = 0; i < forms_.size(); ++i) {
      const Node& node = graph_.nodes[i];
      const bool computes =
          !OnlyPicksValues(node.op) && node.bodies.empty() &&
          std::ranges::any_of(node.inputs, [&](TensorId id) { return IsFloat(graph_.type(id).dtype); });
      if (IsInteger(i) || forms_[i] == Form::kFormula || IsLayer(graph_, node) || !computes) continue;
      if (listed.insert(node.origin).second) nodes.push_back({graph_.origins[node.origin], WhyFloat(node, forms_[i])});
    }
    return nodes;
  }

  const Graph& graph_;
  const Parts& parts_;
  const Mix& mix_;
  Style style_;
  std::set<int> composite_;  // Origins, such as a softmax, whose inner values would not survive rounding.
  std::vector<int> uses_;
  std::vector<State> tensors_;
  std::vector<Form> forms_;  // Of the nodes.
  DisjointSets shared_scales_;
  QuantizationPlan plan_;
};

}  // namespace

QuantizationPlan PlanQuantization(const Graph& graph, const Parts& parts, const Mix& mix, Style style) {
  return QuantizationPlanner(graph, parts, mix, style).Run();
}

}  // namespace hone::quantize
