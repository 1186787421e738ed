// A branch becomes an If. A loop becomes a Scan if it has sequences, and else a Loop.
#include <algorithm>
#include <span>

#include "src/model/graph/junctions.h"
#include "src/quantize/onnx/nodes.h"

namespace hone::quantize {
namespace {

using TensorNames = std::vector<std::string>;
using NodesWriter = std::function<absl::Status(int body)>;

TensorIds PartOf(const TensorIds& ids, size_t first, size_t end) {
  return {ids.begin() + static_cast<int64_t>(first), ids.begin() + static_cast<int64_t>(end)};
}

template <typename List>
List Joined(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TensorNames ReadAll(const NodeExport& n, const TensorIds& ids) {
  TensorNames names;
  for (const TensorId id : ids) names.push_back(n.values.Read(id));
  return names;
}

// The symbols of the node's junction are read off these tensors from here on.
void DefineAll(const NodeExport& n, const TensorIds& ids, std::span<const std::string> names) {
  for (size_t i = 0; i < ids.size(); ++i) {
    const SizeList& shape = n.graph.type(ids[i]).shape;
    n.values.Define(ids[i], {names[i], Iota(std::ssize(shape))});
    for (const Size& symbol : JunctionOf(n.node.op)->defines) {
      const int64_t axis = std::ranges::find(shape, symbol) - shape.begin();
      if (axis < std::ssize(shape)) n.values.sizes().DefineAsAxis(symbol.last_symbol(), names[i], axis);
    }
  }
}

// Before its parameters the body has `further` inputs, which nothing reads.
absl::Status WriteBody(const NodeExport& n, const Body& body, const std::vector<TensorType>& further,
                       const TensorIds& parameters, const TensorIds& results, bool adds_true,
                       const NodesWriter& write_nodes) {
  n.values.BeginBody();
  const TensorNames inputs = n.writer.BeginBody(Joined(further, n.graph.types(parameters)));
  DefineAll(n, parameters, std::span(inputs).subspan(further.size()));
  HONE_RETURN_IF_ERROR(write_nodes(body.number));
  TensorNames names = ReadAll(n, results);
  std::vector<TensorType> types = n.graph.types(results);
  if (adds_true) {
    names.insert(names.begin(), n.writer.Constant(Array::Scalar(DType::kBool, 1)));
    types.insert(types.begin(), {DType::kBool, {}});
  }
  n.writer.EndBody(names, types);
  n.values.EndBody();
  return absl::OkStatus();
}

void AddOwner(const NodeExport& n, const char* type, const TensorNames& inputs,
              const OnnxWriter::Attributes& attributes, const std::vector<const char*>& bodies) {
  const TensorNames outputs =
      n.writer.AddWithOutputs(type, inputs, attributes, static_cast<int>(n.node.outputs.size()));
  n.writer.AttachBodies(bodies);
  DefineAll(n, n.node.outputs, outputs);
}

absl::Status WriteIf(const NodeExport& n, const NodesWriter& write_nodes) {
  const std::string condition = n.values.Read(n.node.inputs[0]);
  const size_t count = n.node.outputs.size();
  for (size_t which = 0; which < 2; ++which) {
    const TensorIds results = PartOf(n.node.inputs, 1 + which * count, 1 + (which + 1) * count);
    HONE_RETURN_IF_ERROR(WriteBody(n, n.node.bodies[which], {}, {}, results, /*adds_true=*/false, write_nodes));
  }
  AddOwner(n, "If", {condition}, {}, {"then_branch", "else_branch"});
  return absl::OkStatus();
}

// Its carried values come before its sequences.
absl::Status WriteScan(const NodeExport& n, const op::Loop& loop, const NodesWriter& write_nodes) {
  const auto carried_first = [&](TensorIds ids) {
    std::ranges::rotate(ids, ids.begin() + std::ssize(loop.slices));
    return ids;
  };
  const TensorNames inputs = ReadAll(n, carried_first(PartOf(n.node.inputs, 0, loop.first_next())));
  const TensorIds results = PartOf(n.node.inputs, loop.first_next(), n.node.inputs.size());
  HONE_RETURN_IF_ERROR(WriteBody(n, n.node.bodies[0], {}, carried_first(n.node.bodies[0].parameters), results,
                                 /*adds_true=*/false, write_nodes));
  AddOwner(n, "Scan", inputs, {{"num_scan_inputs", std::ssize(loop.slices)}}, {"body"});
  return absl::OkStatus();
}

// The condition is a carried value here, and so it is written twice.
absl::Status WriteLoop(const NodeExport& n, const op::Loop& loop, const NodesWriter& write_nodes) {
  const TensorNames first = ReadAll(n, PartOf(n.node.inputs, 0, loop.first_next()));
  const TensorNames limits = {n.values.sizes().Reshaped(n.Sizes({loop.turns}), {}),
                              loop.is_conditional ? first[0] : n.writer.Constant(Array::Scalar(DType::kBool, 1))};
  TensorIds results = PartOf(n.node.inputs, loop.first_next(), n.node.inputs.size());
  if (loop.is_conditional) results.insert(results.begin(), results[0]);
  HONE_RETURN_IF_ERROR(WriteBody(n, n.node.bodies[0], {{DType::kInt64, {}}, {DType::kBool, {}}},
                                 n.node.bodies[0].parameters, results, /*adds_true=*/!loop.is_conditional,
                                 write_nodes));
  AddOwner(n, "Loop", Joined(limits, first), {}, {"body"});
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteWithBodies(const NodeExport& n, const NodesWriter& write_nodes) {
  const auto* loop = n.node.As<op::Loop>();
  if (loop == nullptr) return WriteIf(n, write_nodes);
  HONE_CHECK(loop->slices.empty() || (!loop->is_conditional && loop->carried.defines.empty()));
  return loop->slices.empty() ? WriteLoop(n, *loop, write_nodes) : WriteScan(n, *loop, write_nodes);
}

}  // namespace hone::quantize
