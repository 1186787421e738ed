#include "src/model/reference/reference.h"

#include "src/model/reference/operators.h"

namespace hone {
namespace {

using reference::Arrays;

class Interpreter {
 public:
  Interpreter(const Graph& graph, IntList sizes)
      : graph_(graph),
        values_(graph.tensors.size()),
        uses_left_(CountUses(graph)),
        symbols_(std::move(sizes)),
        value_of_(SubstitutingValues(symbols_)) {}

  absl::StatusOr<Arrays> Run(const Arrays& inputs) {
    HONE_RETURN_IF_ERROR(CheckRequirements(graph_, symbols_));
    for (size_t i = 0; i < inputs.size(); ++i) {
      HONE_CHECK(inputs[i].type() == TypeOf(graph_.inputs[i].tensor));
      values_[graph_.inputs[i].tensor] = inputs[i];
    }
    for (auto node = graph_.nodes.begin(); node != graph_.nodes.end(); ++node) {
      if (!node->As<op::LoopStart>()) {
        HONE_RETURN_IF_ERROR(RunNode(*node));
        continue;
      }
      const auto end = std::find_if(node, graph_.nodes.end(), [](const Node& n) { return n.As<op::LoopEnd>(); });
      HONE_RETURN_IF_ERROR(RunLoop(*node, {node + 1, end}, *end));
      node = end;
    }
    Arrays outputs;
    for (const Port& port : graph_.outputs) outputs.push_back(Take(port.tensor));
    return outputs;
  }

 private:
  TensorType TypeOf(TensorId id) { return {graph_.type(id).dtype, Substituted(graph_.type(id).shape, value_of_)}; }

  // A value is freed with its last use, unless a loop may come back for it.
  Array Take(TensorId id) {
    if (const Array* constant = graph_.constant(id)) return *constant;
    return !in_loop_ && --uses_left_[id] == 0 ? std::exchange(values_[id], {}) : values_[id];
  }

  Arrays TakeInputs(const Node& node) {
    Arrays inputs;
    for (const TensorId id : node.inputs) inputs.push_back(Take(id));
    return inputs;
  }

  void Define(const Node& node, const Arrays& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) values_[node.outputs[i]] = outputs[i];
  }

  absl::Status RunNode(const Node& node) {
    const absl::StatusOr<Arrays> outputs = Evaluate(Substituted(node.op, value_of_), TakeInputs(node));
    HONE_RETURN_IF_ERROR(
        WithContext(outputs.status(), graph_.origins.empty() ? "" : graph_.origins[node.origin].Describe()));
    Define(node, *outputs);
    const auto* define = node.As<op::DefineSize>();
    if (define == nullptr) return absl::OkStatus();
    symbols_.resize(define->symbol);
    symbols_.push_back(outputs->front().IntAt(0));
    value_of_ = SubstitutingValues(symbols_);
    return CheckRequirements(graph_, symbols_, /*stage=*/define->symbol + 1 - kMaxOpenAxes);
  }

  absl::Status RunLoop(const Node& start, std::span<const Node> body, const Node& end) {
    const op::LoopStart& loop = *start.As<op::LoopStart>();
    const Arrays given = TakeInputs(start);
    Arrays carried(given.begin() + loop.sequences, given.end());
    Array results(TypeOf(end.outputs[0]));
    in_loop_ = true;
    for (int64_t turn = 0; turn < results.shape()[0]; ++turn) {
      Arrays current;
      for (int64_t i = 0; i < loop.sequences; ++i) {
        const TensorType slice = TypeOf(start.outputs[i]);
        const int64_t bytes = slice.bytes().known_value();
        current.push_back(Array::FromBytes(slice, given[i].bytes().substr(turn * bytes, bytes)));
      }
      current.insert(current.end(), carried.begin(), carried.end());
      Define(start, current);
      for (const Node& node : body) HONE_RETURN_IF_ERROR(RunNode(node));
      const Arrays made = TakeInputs(end);
      std::ranges::copy(made[1].bytes(), results.data() + turn * std::ssize(made[1].bytes()));
      carried.assign(made.begin() + 2, made.end());
    }
    in_loop_ = false;
    carried.insert(carried.begin(), results);
    Define(end, carried);
    return absl::OkStatus();
  }

  const Graph& graph_;
  Arrays values_;
  std::vector<int> uses_left_;
  bool in_loop_ = false;
  IntList symbols_;  // The value of each that has been defined, by its number.
  Substitution value_of_;
};

absl::Status CheckIndices(const Op& op, const Arrays& inputs) {
  const SizeList axes = IndexedAxes(op, inputs.empty() ? SizeList() : inputs[0].type().shape,
                                    inputs.size() < 2 ? SizeList() : inputs[1].type().shape);
  for (int64_t i = 0; !axes.empty() && i < inputs[1].size(); ++i) {
    const int64_t index = inputs[1].IntAt(i);
    const int64_t size = axes[i % std::ssize(axes)].known_value();
    if (index < -size || index >= size) return Invalid(DescribeBadIndex(absl::StrCat(index), absl::StrCat(size)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Array>> Evaluate(const Op& op, const std::vector<Array>& inputs) {
  if (IsOneOf<op::Opaque, op::LoopStart, op::LoopEnd>(op)) return Unsupported(Name(op), " cannot be evaluated alone");
  std::vector<TensorType> input_types;
  input_types.reserve(inputs.size());
  for (const Array& input : inputs) input_types.push_back(input.type());
  HONE_ASSIGN_OR_RETURN(const std::vector<TensorType> types, InferTypes(op, input_types));
  std::vector<Array> outputs(types.begin(), types.end());
  if (outputs[0].size() == 0) return outputs;
  HONE_RETURN_IF_ERROR(CheckIndices(op, inputs));
  std::visit(
      [&](const auto& kind) {
        if constexpr (requires { reference::Run(kind, inputs, outputs); }) reference::Run(kind, inputs, outputs);
      },
      op);
  return outputs;
}

absl::StatusOr<std::vector<Array>> Interpret(const Graph& graph, const std::vector<Array>& inputs,
                                             const IntList& sizes) {
  HONE_RETURN_IF_ERROR(CheckAllSupported(graph));
  HONE_CHECK(inputs.size() == graph.inputs.size() && sizes.size() == graph.sizes.axes.size());
  return Interpreter(graph, sizes).Run(inputs);
}

}  // namespace hone
