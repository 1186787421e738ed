#include "src/model/import/lowering/loops.h"

#include "src/model/import/lowering/shaping.h"

namespace hone {

Turn Loop(GraphBuilder& b, TensorIds sequences, const TensorIds& first, bool reverse,
          const std::function<Turn(const TensorIds& slices, const TensorIds& carried)>& body) {
  const Turn failed = {.carried = TensorIds(first.size(), kNoTensor)};
  if (!b.ok()) return failed;
  const Size turns = b.shape(sequences[0]).at(0);
  if (!IsListable(b, turns)) return failed;
  const int64_t slices = std::ssize(sequences);
  TensorIds inputs = std::move(sequences);
  for (TensorId& sequence : inputs) sequence = reverse ? Reverse(b, sequence, 0) : sequence;
  inputs.insert(inputs.end(), first.begin(), first.end());
  const TensorIds started = b.AddWithOutputs(op::LoopStart{turns, slices}, inputs, inputs.size());
  if (!b.ok()) return failed;

  const Turn turn = body({started.begin(), started.begin() + slices}, {started.begin() + slices, started.end()});
  for (size_t i = 0; i < first.size() && b.ok(); ++i) {
    b.Require(Holds(b.dtype(turn.carried[i]) == b.dtype(first[i])) && Same(b.shape(turn.carried[i]), b.shape(first[i])),
              "its state is ", b.type(first[i]), ", and a step gives ", b.type(turn.carried[i]));
  }
  TensorIds made = {started[0], turn.result};
  made.insert(made.end(), turn.carried.begin(), turn.carried.end());
  const TensorIds ended = b.AddWithOutputs(op::LoopEnd{turns}, made, 1 + first.size());
  if (!b.ok()) return failed;
  return {reverse ? Reverse(b, ended[0], 0) : ended[0], {ended.begin() + 1, ended.end()}};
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
