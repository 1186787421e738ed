// From a model to its structure.
#include <map>

#include "src/model/structure/operators.h"
#include "src/model/structure/structure.h"
#include "src/model/structure/values.h"

namespace hone {
namespace {

using Structure = v1::ModelStructure;

// A longer list of integers holds no sizes.
constexpr int64_t kMostSizes = 64;

void WriteType(const TensorType& type, Structure::Type& written) {
  written.set_element(static_cast<int32_t>(type.dtype));
  written.mutable_shape()->Add(type.shape.begin(), type.shape.end());
}

void WriteRanges(const std::vector<SizeRange>& ranges, Structure::Numbers& written) {
  for (const SizeRange& range : ranges) {
    written.add_values(range.least);
    written.add_values(range.most);
  }
}

// Whether the values say where or how many, and so were not learnt.
bool IsSetting(const Node& reader, size_t input, const Array& values) {
  if (values.dtype() != DType::kInt32 && values.dtype() != DType::kInt64) return false;
  if (reader.As<op::Unfolded>()) return values.size() <= kMostSizes;
  return input == 1 && IsOneOf<op::Gather, op::GatherNd, op::ScatterNd>(reader.op);
}

class Describer {
 public:
  explicit Describer(Structure& structure) : structure_(structure) {}

  absl::Status AddRegion(const SizedGraph& region) {
    Structure::Region& written = *structure_.add_regions();
    WriteRanges(region.grid().bounds(), *written.mutable_bounds());
    for (const IntList& sizes : region.grid().sizes_of_ranges())
      written.add_sampled()->mutable_values()->Add(sizes.begin(), sizes.end());
    for (const Graph& sample : region.samples()) HONE_RETURN_IF_ERROR(AddGraph(sample, *written.add_samples()));
    return absl::OkStatus();
  }

 private:
  absl::Status AddGraph(const Graph& graph, Structure::Graph& written) {
    std::map<TensorId, int32_t> numbers;
    for (const Port& input : graph.inputs) {
      numbers.emplace(input.tensor, numbers.size());
      WriteType(graph.type(input.tensor), *written.add_inputs());
    }
    const auto number_of = [&](TensorId tensor, const std::function<bool(const Array&)>& is_setting) {
      const Array* values = graph.constant(tensor);
      return values == nullptr ? numbers.at(tensor) : ~PlaceOf(*values, values->size() == 1 || is_setting(*values));
    };
    for (const Node& node : graph.nodes) {
      Structure::Node& entry = *written.add_nodes();
      HONE_ASSIGN_OR_RETURN(const int32_t op, PlaceOf(node.op));
      entry.set_op(op);
      entry.set_origin(node.origin);
      for (size_t i = 0; i < node.inputs.size(); ++i)
        entry.add_inputs(number_of(node.inputs[i], [&](const Array& values) { return IsSetting(node, i, values); }));
      for (const TensorId output : node.outputs) numbers.emplace(output, numbers.size());
    }
    for (const Port& output : graph.outputs)
      written.add_outputs(number_of(output.tensor, [](const Array&) { return false; }));
    return absl::OkStatus();
  }

  absl::StatusOr<int32_t> PlaceOf(const Op& op) {
    HONE_ASSIGN_OR_RETURN(const Structure::Operator written, structure::WriteOperator(op));
    const auto [entry, is_new] = operators_.emplace(written.SerializeAsString(), structure_.operators_size());
    if (is_new) *structure_.add_operators() = written;
    return entry->second;
  }

  // Samples share the bytes of their weights, and so get the same made-up ones.
  int32_t PlaceOf(const Array& values, bool exact) {
    const auto [entry, is_new] =
        constants_.emplace(std::tuple(values.data(), ToString(values.type()), exact), structure_.constants_size());
    if (!is_new) return entry->second;
    Structure::Constant& written = *structure_.add_constants();
    WriteType(values.type(), *written.mutable_type());
    if (exact) {
      written.set_exact(std::string(values.bytes()));
    } else {
      *written.mutable_summary() = structure::Summarize(values);
    }
    return entry->second;
  }

  Structure& structure_;
  std::map<std::string, int32_t> operators_;
  std::map<std::tuple<const void*, std::string, bool>, int32_t> constants_;
};

}  // namespace

absl::StatusOr<v1::ModelStructure> DescribeStructure(const SizedModel& imported, int64_t file_bytes) {
  HONE_RETURN_IF_ERROR(CheckAllSupported(imported.graph()));
  Structure structure;
  structure.set_origin_count(static_cast<int32_t>(imported.graph().origins.size()));
  structure.set_file_bytes(file_bytes);
  for (const OpenAxis& axis : imported.axes) {
    Structure::Axis& written = *structure.add_axes();
    WriteRanges(axis.sizes, *written.mutable_ranges());
    written.set_is_batch(axis.is_batch);
  }
  for (const IntList& axes : imported.input_axes)
    structure.add_input_axes()->mutable_values()->Add(axes.begin(), axes.end());
  Describer describer(structure);
  for (const SizedGraph& region : imported.regions) HONE_RETURN_IF_ERROR(describer.AddRegion(region));
  if (std::cmp_greater(structure.ByteSizeLong(), kMaxStructureBytes))
    return Invalid("its structure takes more than ", kMaxStructureBytes >> 20, " MiB; `hone bench` can time it");
  return structure;
}

}  // namespace hone
