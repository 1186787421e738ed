// A Scan has the same operands and results as a loop, but with the carried values first.
#include <algorithm>

#include "src/quantize/onnx/nodes.h"

namespace hone::quantize {
namespace {

TensorIds CarriedFirst(TensorIds ids, int64_t others) {
  std::ranges::rotate(ids, ids.begin() + others);
  return ids;
}

std::vector<std::string> ReadAll(const NodeExport& n, const TensorIds& ids) {
  std::vector<std::string> names;
  for (const TensorId id : ids) names.push_back(n.values.Read(id));
  return names;
}

void DefineAll(const NodeExport& n, const TensorIds& ids, const std::vector<std::string>& names) {
  for (size_t i = 0; i < ids.size(); ++i) n.values.Define(ids[i], {names[i], Iota(n.graph.type(ids[i]).rank())});
}

}  // namespace

void WriteLoopStart(const NodeExport& n, const op::LoopStart& start) {
  const TensorIds of_a_turn = CarriedFirst(n.node.outputs, start.sequences);
  const std::vector<std::string> operands = ReadAll(n, CarriedFirst(n.node.inputs, start.sequences));
  DefineAll(n, of_a_turn, n.writer.BeginScan(operands, start.sequences, n.graph.types(of_a_turn)));
}

void WriteLoopEnd(const NodeExport& n) {
  // Its first input only ties it to its start.
  const TensorIds of_a_turn = CarriedFirst({n.node.inputs.begin() + 1, n.node.inputs.end()}, 1);
  DefineAll(n, CarriedFirst(n.node.outputs, 1), n.writer.EndScan(ReadAll(n, of_a_turn), n.graph.types(of_a_turn)));
}

}  // namespace hone::quantize
