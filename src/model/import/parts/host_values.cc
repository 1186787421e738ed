#include "src/model/import/parts/host_values.h"

#include "src/base/text.h"
#include "src/model/import/onnx/importer.h"

namespace hone {

std::optional<ValueFacts> HostValues::LikeFirstInput(int node) const {
  const std::vector<int>& inputs = flow_.node(node).inputs;
  if (inputs.empty() || inputs[0] < 0) return std::nullopt;
  const int maker = flow_.maker(inputs[0]);
  std::optional<ValueFacts> facts;
  if (known_.contains(inputs[0])) {
    facts = known_.at(inputs[0]);
  } else if (flow_.floats(maker) && IsDequantize(flow_.proto(maker))) {
    facts = LikeFirstInput(maker);
  }
  if (!facts) return std::nullopt;
  facts->elements.reset();
  if (IsDequantize(flow_.proto(node))) facts->element_type = onnx::TensorProto::FLOAT;
  if (IsQuantize(flow_.proto(node))) {
    const auto* zero_point =
        inputs.size() > 2 && inputs[2] >= 0 ? flow_.listing().values[inputs[2]].initializer : nullptr;
    facts->element_type = zero_point != nullptr ? zero_point->data_type() : onnx::TensorProto::UINT8;
  }
  return facts;
}

// As the model's inputs have it, which is with what the user has said of it.
Extent HostValues::ExtentNamed(const std::string& name) const {
  const onnx::GraphProto& graph = flow_.model().graph();
  for (int input = 0; input < graph.input_size(); ++input) {
    const auto facts = known_.find(flow_.listing().main.inputs[input]);
    const auto& axes = graph.input(input).type().tensor_type().shape().dim();
    for (int axis = 0; facts != known_.end() && axis < axes.size(); ++axis) {
      if (axes[axis].dim_param() == name) return facts->second.shape[axis];
    }
  }
  return {Printable(name)};
}

std::optional<ValueFacts> HostValues::AsDeclared(int value) const {
  const onnx::TypeProto::Tensor* declared = flow_.listing().values[value].declared;
  if (declared == nullptr || !declared->has_shape()) return std::nullopt;
  ValueFacts facts = {declared->elem_type()};
  for (const auto& axis : declared->shape().dim()) {
    if (axis.has_dim_value() && axis.dim_value() >= 0) {
      facts.shape.push_back({.range = {axis.dim_value(), axis.dim_value()}});
    } else {
      const std::string unnamed = absl::StrCat(flow_.name(value), ".axis", facts.shape.size());
      facts.shape.push_back(ExtentNamed(axis.dim_param().empty() ? unnamed : axis.dim_param()));
    }
  }
  return facts;
}

void HostValues::Describe(int node) {
  const onnx::NodeProto& proto = flow_.proto(node);
  const bool keeps_shape = KeepsType(flow_.node(node).origin.type) || IsQuantize(proto) || IsDequantize(proto) ||
                           proto.op_type() == "Relu" || proto.op_type() == "Clip";
  for (const int value : flow_.node(node).outputs) {
    if (value < 0) continue;
    // The input's shape is the better known: a declaration has no formulas, and may be for other sizes.
    std::optional<ValueFacts> facts = keeps_shape ? LikeFirstInput(node) : std::nullopt;
    if (const auto* declared = flow_.listing().values[value].declared; facts && declared != nullptr)
      facts->element_type = declared->elem_type();
    if (!facts) facts = AsDeclared(value);
    if (!facts && may_guess_ && !flow_.readers(value).empty() && (facts = LikeFirstInput(node))) {
      guesses_.push_back(absl::StrCat("the file has no shape for the result of ", flow_.node(node).origin.Describe(),
                                      ", so that of its input is taken. If they differ, save the file with "
                                      "onnx.shape_inference.infer_shapes"));
    }
    if (facts && IsTypeOfPorts(facts->element_type) && std::ssize(facts->shape) <= kMaxRank) known_[value] = *facts;
  }
}

}  // namespace hone
