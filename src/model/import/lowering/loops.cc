#include "src/model/import/lowering/loops.h"

#include "src/model/import/lowering/shaping.h"

namespace hone {

Turn AddLoop(GraphBuilder& b, const LoopInputs& inputs, size_t result_count, const TurnWriter& body) {
  const Turn failed = {TensorIds(result_count, kNoTensor), TensorIds(inputs.first.size(), kNoTensor)};
  op::Loop loop = {.turns = inputs.turns, .is_conditional = inputs.is_conditional};
  for (const TensorId sequence : inputs.sequences) {
    if (!ResolveAxis(b, 0, b.rank(sequence))) return failed;
    loop.slices.push_back({b.dtype(sequence), b.shape(sequence).Part(1, b.rank(sequence))});
  }
  for (const TensorId first : inputs.first) loop.carried.types.push_back(b.type(first));
  if (!b.ok()) return failed;

  const GraphBuilder::Checkpoint before = b.Mark();
  const TensorIds parameters = b.BeginBody(loop.parameters());
  const auto first_carried = parameters.begin() + std::ssize(loop.slices);
  const Turn turn = body({parameters.begin(), first_carried}, {first_carried, parameters.end()});
  b.EndBody();
  if (turn.carried.size() != inputs.first.size() || turn.results.size() != result_count)
    b.Fail(Invalid("its body has other outputs than it has"));
  const auto is_known_outside = [&](const Size& size) { return before.Knows(size); };
  for (const TensorId result : turn.results) {
    if (!std::ranges::all_of(b.shape(result), is_known_outside))
      b.Fail(Unsupported("the size of an output that it stacks depends on the data of each turn"));
  }

  TensorIds operands;
  for (const TensorIds* part : {&inputs.sequences, &inputs.first, &turn.carried, &turn.results})
    operands.insert(operands.end(), part->begin(), part->end());
  const TensorIds outputs = b.AddWithOutputs(loop, operands, inputs.first.size() + result_count);
  if (!b.ok()) return failed;
  const auto first_stack = outputs.begin() + std::ssize(inputs.first);
  return {{first_stack, outputs.end()}, {outputs.begin(), first_stack}};
}

Turn Recur(GraphBuilder& b, TensorIds sequences, const TensorIds& first, bool reverse, const TurnWriter& body) {
  const Size turns = b.ok() ? b.shape(sequences[0]).at(0) : 1;
  if (b.type(sequences[0]).is_empty())
    b.Fail(Unsupported("an input is empty, with shape ", ToString(b.shape(sequences[0]))));
  if (IsListable(b, turns)) b.Require(AtMost(1, turns), "a sequence of shape ", b.shape(sequences[0]), " is empty");
  for (TensorId& sequence : sequences) sequence = reverse ? Reverse(b, sequence, 0) : sequence;
  Turn all = AddLoop(b, {turns, sequences, first}, /*result_count=*/1, body);
  if (reverse) all.results[0] = Reverse(b, all.results[0], 0);
  return all;
}

TensorId StackWeights(GraphBuilder& b, const TensorIds& matrices) {
  Quantization rows = {.scales = {}, .zero_points = {}};
  TensorIds stored;
  for (const TensorId matrix : matrices) {
    const auto source = b.MadeBy<op::Dequantize>(matrix);
    if (!HasRank(b, matrix, 2) || !source || source->op.quantization.axis != 0) return Concat(b, matrices, 0);
    stored.push_back(source->inputs[0]);
    for (int64_t row = 0; row < b.Fixed(b.shape(matrix)[0]); ++row) {
      rows.scales.push_back(source->op.quantization.scale(row));
      rows.zero_points.push_back(source->op.quantization.zero_point(row));
    }
  }
  if (rows.scales.empty()) return b.Fail(Invalid("it has no weights"));
  return b.Dequantize(Concat(b, stored, 0), rows);
}

}  // namespace hone
