// From a model to its structure.
#include <map>

#include "src/model/graph/nesting.h"
#include "src/model/structure/operators.h"
#include "src/model/structure/structure.h"
#include "src/model/structure/values.h"

namespace hone {
namespace {

using Structure = v1::ModelStructure;

v1::Operator::ElementType WriteElement(DType dtype) { return static_cast<v1::Operator::ElementType>(dtype); }

// Whether the values say where, and so were not learnt.
bool IsSetting(const Node& reader, size_t input, const Array& values) {
  if (values.dtype() != DType::kInt32 && values.dtype() != DType::kInt64) return false;
  return input == 1 && IsOneOf<op::Gather, op::GatherNd, op::ScatterNd>(reader.op);
}

class Describer {
 public:
  explicit Describer(Structure& structure) : structure_(structure) {}

  absl::Status AddGraph(const Graph& graph) {
    Structure::Graph& written = *structure_.add_graphs();
    for (int axis = 0; axis < structure_.open_axes_size(); ++axis)
      *written.add_axes() = structure::WriteRange(graph.sizes.axes[axis].range());
    for (const Size& symbol : graph.sizes.defined) *written.add_defined() = structure::WriteRange(symbol.range());
    structure::SizeWriter sizes(written);
    std::map<TensorId, int32_t> numbers;
    for (const Port& input : graph.inputs) {
      numbers.emplace(input.tensor, numbers.size());
      Structure::Input& entry = *written.add_inputs();
      entry.set_element(WriteElement(graph.type(input.tensor).dtype));
      for (const Size& size : graph.type(input.tensor).shape) {
        entry.add_open_axes(input.open_axes.empty() ? -1 : static_cast<int32_t>(input.open_axes[entry.shape_size()]));
        *entry.add_shape() = sizes.Write(size);
      }
    }
    std::map<std::string, int32_t> operators;
    const auto number_of = [&](TensorId tensor, const std::function<bool(const Array&)>& is_setting) {
      const Array* values = graph.constant(tensor);
      return values == nullptr ? numbers.at(tensor) : ~PlaceOf(*values, values->size() == 1 || is_setting(*values));
    };
    const Nesting nesting(graph);
    using Nodes = google::protobuf::RepeatedPtrField<Structure::Node>;
    const std::function<absl::Status(int, Nodes&)> add_nodes = [&](int body, Nodes& nodes) -> absl::Status {
      for (const Node* node : nesting.NodesIn(body)) {
        Structure::Node& entry = *nodes.Add();
        HONE_ASSIGN_OR_RETURN(const v1::Operator op, structure::WriteOperator(node->op, sizes));
        const auto [place, is_new] = operators.emplace(op.SerializeAsString(), written.operators_size());
        if (is_new) *written.add_operators() = op;
        entry.set_op(place->second);
        entry.set_origin(node->origin);
        for (const Body& inner : node->bodies) {
          for (const TensorId parameter : inner.parameters) numbers.emplace(parameter, numbers.size());
          HONE_RETURN_IF_ERROR(add_nodes(inner.number, *entry.add_bodies()->mutable_nodes()));
        }
        for (size_t i = 0; i < node->inputs.size(); ++i)
          entry.add_inputs(
              number_of(node->inputs[i], [&](const Array& values) { return IsSetting(*node, i, values); }));
        for (const TensorId output : node->outputs) numbers.emplace(output, numbers.size());
      }
      return absl::OkStatus();
    };
    HONE_RETURN_IF_ERROR(add_nodes(/*body=*/0, *written.mutable_nodes()));
    for (const Port& output : graph.outputs)
      written.add_outputs(number_of(output.tensor, [](const Array&) { return false; }));
    return absl::OkStatus();
  }

 private:
  // Uses that share the bytes of their weights get the same made-up ones.
  int32_t PlaceOf(const Array& values, bool exact) {
    const auto [entry, is_new] =
        constants_.emplace(std::tuple(values.data(), ToString(values.type()), exact), structure_.constants_size());
    if (!is_new) return entry->second;
    Structure::Constant& written = *structure_.add_constants();
    written.mutable_type()->set_element(WriteElement(values.dtype()));
    written.mutable_type()->mutable_shape()->Add(values.shape().begin(), values.shape().end());
    if (exact) {
      written.set_exact(std::string(values.bytes()));
    } else {
      *written.mutable_summary() = structure::Summarize(values);
    }
    return entry->second;
  }

  Structure& structure_;
  std::map<std::tuple<const void*, std::string, bool>, int32_t> constants_;
};

}  // namespace

absl::StatusOr<v1::ModelStructure> DescribeStructure(const SizedModel& imported, int64_t file_bytes) {
  HONE_RETURN_IF_ERROR(CheckAllSupported(imported.graph()));
  Structure structure;
  structure.set_origin_count(static_cast<int32_t>(imported.graph().origins.size()));
  structure.set_file_bytes(file_bytes);
  for (const OpenAxis& axis : imported.axes) {
    if (axis.kind == OpenAxis::kRoom) continue;  // It follows from the graphs.
    Structure::Axis& written = *structure.add_open_axes();
    for (const SizeRange& range : axis.sizes) *written.add_sizes() = structure::WriteRange(range);
    written.set_usual(imported.usual_sizes[structure.open_axes_size() - 1]);
  }
  Describer describer(structure);
  for (const Graph& region : imported.regions) HONE_RETURN_IF_ERROR(describer.AddGraph(region));
  if (std::cmp_greater(structure.ByteSizeLong(), kMaxStructureBytes))
    return Invalid("its structure takes more than ", kMaxStructureBytes >> 20, " MiB; `hone bench` can time it");
  return structure;
}

}  // namespace hone
