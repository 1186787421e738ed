// Runs a whole graph, one operator at a time.
#include <algorithm>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status.h"
#include "src/model/graph/junctions.h"
#include "src/model/graph/nesting.h"
#include "src/model/reference/operators.h"
#include "src/model/reference/reference.h"
#include "src/runtime/noise.h"

namespace hone {
namespace {

using reference::Arrays;

class Interpreter {
 public:
  Interpreter(const Graph& graph, IntList sizes, const InterpreterOptions& options)
      : graph_(graph),
        nesting_(graph),
        values_(graph.tensors.size()),
        uses_left_(CountUses(graph)),
        turns_left_(options.most_turns),
        keys_{.of_run = options.seed ? *options.seed : std::random_device()(), .of_series = options.seed.value_or(0)},
        symbols_(std::move(sizes)),
        value_of_(SubstitutingValues(symbols_)) {
    symbols_.resize(kMaxSymbols);
  }

  absl::StatusOr<Arrays> Run(const Arrays& inputs) {
    HONE_RETURN_IF_ERROR(CheckRequirements(graph_, symbols_));
    for (size_t i = 0; i < inputs.size(); ++i) {
      HONE_CHECK(inputs[i].type() == TypeOf(graph_.inputs[i].tensor));
      values_[graph_.inputs[i].tensor] = inputs[i];
    }
    HONE_RETURN_IF_ERROR(RunBody(/*body=*/0));
    Arrays outputs;
    for (const Port& port : graph_.outputs) outputs.push_back(Take(port.tensor));
    return outputs;
  }

 private:
  TensorType TypeOf(TensorId id) { return {graph_.type(id).dtype, Substituted(graph_.type(id).shape, value_of_)}; }

  // A value is freed with its last use, unless a loop may come back for it.
  Array Take(TensorId id) {
    if (const Array* constant = graph_.constant(id)) return *constant;
    return loops_ == 0 && --uses_left_[id] == 0 ? std::exchange(values_[id], {}) : values_[id];
  }

  Arrays TakeInputs(const Node& node, size_t first, size_t end) {
    Arrays inputs;
    for (size_t i = first; i < end; ++i) inputs.push_back(Take(node.inputs[i]));
    return inputs;
  }

  void Store(const TensorIds& tensors, const Arrays& values) {
    for (size_t i = 0; i < values.size(); ++i) values_[tensors[i]] = values[i];
  }

  void Define(const std::vector<int>& symbols, const IntList& values) {
    for (size_t i = 0; i < symbols.size(); ++i) symbols_[symbols[i]] = values[i];
    if (!symbols.empty()) value_of_ = SubstitutingValues(symbols_);
  }

  void Arrive(const Node& node, const Arrays& values) {
    std::vector<TensorType> types(values.size());
    std::ranges::transform(values, types.begin(), &Array::type);
    Define(SymbolsDefinedBy(node), DefinedBy(*JunctionOf(node.op), types).known_values());
  }

  absl::Status Check(const std::vector<const Requirement*>& requirements) {
    for (const Requirement* requirement : requirements) {
      if (requirement->comparison.HoldsFor(value_of_(requirement->comparison.surplus).known_value())) continue;
      return Invalid(DescribeUnmet(graph_, *requirement, [&](int symbol) { return absl::StrCat(symbols_[symbol]); }));
    }
    return absl::OkStatus();
  }

  absl::Status RunBody(int body) {
    HONE_RETURN_IF_ERROR(Check(nesting_.DueOnEntering(body)));
    for (const Node* node : nesting_.NodesIn(body)) {
      HONE_ASSIGN_OR_RETURN(const Arrays outputs, RunNode(*node));
      Store(node->outputs, outputs);
      if (node->As<op::DefineSize>()) Define(SymbolsDefinedBy(*node), outputs.front().Ints());
      HONE_RETURN_IF_ERROR(Check(nesting_.DueAfter(*node)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Arrays> RunNode(const Node& node) {
    if (node.As<op::If>()) return RunBranch(node);
    if (const auto* loop = node.As<op::Loop>()) return RunLoop(node, *loop);
    if (const auto* noise = node.As<op::Noise>()) {
      Array values(TypeOf(node.outputs[0]));
      runtime::FillWithNoise(keys_.Of(noise->stream, noise->is_seeded), values.data(), values.size());
      return Arrays{values};
    }
    absl::StatusOr<Arrays> outputs = Evaluate(Substituted(node.op, value_of_), TakeInputs(node, 0, node.inputs.size()));
    if (outputs.ok() || graph_.origins.empty()) return outputs;
    return WithContext(outputs.status(), graph_.origins[node.origin].Describe());
  }

  absl::StatusOr<Arrays> RunBranch(const Node& node) {
    const size_t which = Take(node.inputs[0]).IntAt(0) != 0 ? 0 : 1;
    HONE_RETURN_IF_ERROR(RunBody(node.bodies[which].number));
    const size_t first = 1 + which * node.outputs.size();
    const Arrays results = TakeInputs(node, first, first + node.outputs.size());
    Arrive(node, results);
    return results;
  }

  absl::StatusOr<Arrays> RunLoop(const Node& node, const op::Loop& loop) {
    const Body& body = node.bodies[0];
    const Arrays sequences = TakeInputs(node, 0, loop.first_carried());
    Arrays carried = TakeInputs(node, loop.first_carried(), loop.first_next());
    Arrays stacks;
    for (const TensorId output : std::span(node.outputs).subspan(carried.size())) stacks.emplace_back(TypeOf(output));
    const int64_t turns = value_of_(loop.turns).known_value();
    const uint64_t around = keys_.of_turns;
    ++loops_;
    Arrive(node, carried);
    for (int64_t turn = 0; turn < turns && (!loop.is_conditional || carried[0].IntAt(0) != 0); ++turn) {
      if (--turns_left_ < 0) return Invalid(graph_.origins[node.origin].Describe(), ": it takes too many turns");
      keys_.of_turns = runtime::KeyOfTurn(around, turn);
      Arrays arguments;
      for (const Array& sequence : sequences) {
        const TensorType slice = TypeOf(body.parameters[arguments.size()]);
        const int64_t bytes = slice.bytes().known_value();
        arguments.push_back(Array::FromBytes(slice, sequence.bytes().substr(turn * bytes, bytes)));
      }
      arguments.insert(arguments.end(), carried.begin(), carried.end());
      Store(body.parameters, arguments);
      HONE_RETURN_IF_ERROR(RunBody(body.number));
      for (size_t i = 0; i < stacks.size(); ++i) {
        const Array result = Take(node.inputs[loop.first_result() + i]);
        std::ranges::copy(result.bytes(), stacks[i].data() + turn * std::ssize(result.bytes()));
      }
      carried = TakeInputs(node, loop.first_next(), loop.first_result());
      Arrive(node, carried);
    }
    --loops_;
    keys_.of_turns = around;
    carried.insert(carried.end(), stacks.begin(), stacks.end());
    return carried;
  }

  const Graph& graph_;
  const Nesting nesting_;
  Arrays values_;
  std::vector<int> uses_left_;
  int loops_ = 0;  // That are running.
  int64_t turns_left_;
  runtime::NoiseKeys keys_;
  IntList symbols_;  // The value of each, by its number.
  Substitution value_of_;
};

}  // namespace

absl::StatusOr<std::vector<Array>> Interpret(const Graph& graph, const std::vector<Array>& inputs, const IntList& sizes,
                                             const InterpreterOptions& options) {
  HONE_RETURN_IF_ERROR(CheckAllSupported(graph));
  HONE_CHECK(inputs.size() == graph.inputs.size() && sizes.size() == graph.sizes.axes.size());
  return Interpreter(graph, sizes, options).Run(inputs);
}

}  // namespace hone
