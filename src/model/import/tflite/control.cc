// TFLite's IF and WHILE. Their subgraphs take all that they read as inputs, and quantized values as they are stored.
#include "src/base/status.h"
#include "src/model/import/tflite/node.h"

namespace hone {
namespace {

using Call = const TfliteNode&;

TensorIds InputsFrom(Call n, size_t first) {
  TensorIds inputs;
  for (size_t i = first; i < n.count(); ++i) inputs.push_back(n.in(i));
  return inputs;
}

TensorIds IfOperator(Call n) {
  n.options<tfl::Branches>().Ignore({"then_subgraph", "else_subgraph"});  // They are listed already.
  const TensorIds arguments = InputsFrom(n, 1);
  return AddBranches(n.b, n.details.control, n.in(0),
                     [&](bool side) { return n.details.add_body(side ? 0 : 1, arguments); });
}

// The condition's nodes stand twice: before the loop, and at the end of each turn.
TensorIds WhileOperator(Call n) {
  n.options<tfl::While>().Ignore({"condition_subgraph", "body_subgraph"});
  const auto condition_of = [&](const TensorIds& values) {
    const TensorIds results = n.details.add_body(0, values);
    return results.size() == 1 ? results[0] : n.b.Fail(Invalid("its condition must have one output"));
  };
  const auto add_turn = [&](const TensorIds& values) {
    const TensorIds next = n.details.add_body(1, values);
    return TurnOfWhile{condition_of(next), {.carried = next}};
  };
  const TensorIds first = InputsFrom(n, 0);
  return AddWhile(n.b, n.details.control, kEndless, condition_of(first), first, add_turn).carried;
}

}  // namespace

void AddTfliteControl(TfliteConverters& c) {
  c["IF"] = IfOperator;
  c["WHILE"] = WhileOperator;
}

}  // namespace hone
