#include "src/model/import/parts/part_file.h"

namespace hone {
namespace {

void DeclareInput(const std::string& name, const ValueFacts& facts, PartFile& part) {
  onnx::ValueInfoProto& input = *part.model.mutable_graph()->add_input();
  input.set_name(name);
  onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
  type.set_elem_type(facts.element_type);
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const Extent& extent : facts.shape) {
    if (extent.is_fixed()) {
      shape.add_dim()->set_dim_value(extent.range.least);
      continue;
    }
    shape.add_dim()->set_dim_param(extent.name);
    part.sizes.dims.emplace(extent.name, AxisSizes{extent.range});
    if (extent.usual) part.sizes.usual.emplace(extent.name, *extent.usual);
  }
}

// A shape that an earlier part has worked out would be mere data here, and all that is reshaped to it would have sizes
// that depend on data. Nothing if it has a size that none of this part's axes has.
std::optional<std::vector<std::string>> ElementsAsAxes(const ValueFacts& facts, const GivenSizes& sizes) {
  if (!facts.elements) return std::nullopt;
  std::vector<std::string> words;
  for (const Extent& element : *facts.elements) {
    if (!element.is_fixed() && !sizes.dims.contains(element.name)) return std::nullopt;
    words.push_back(element.is_fixed() ? absl::StrCat(element.range.least) : element.name);
  }
  return words;
}

}  // namespace

PartFile WritePart(const OnnxFlow& flow, const std::vector<int>& nodes, const std::vector<int>& outputs,
                   const KnownValues& known) {
  PartFile part = {.sizes = {.any_size = true}};
  constexpr int64_t kFirstWithPlainInitializers = 4;  // Earlier files must list them as inputs.
  part.model.set_ir_version(std::max<int64_t>(flow.model().ir_version(), kFirstWithPlainInitializers));
  *part.model.mutable_opset_import() = flow.model().opset_import();
  onnx::GraphProto& graph = *part.model.mutable_graph();
  graph.set_name("part");
  std::set<int> read;
  for (const int node : nodes) {
    *graph.add_node() = flow.proto(node);
    read.insert(flow.node(node).inputs.begin(), flow.node(node).inputs.end());
  }
  read.erase(-1);
  for (const int node : nodes) {
    for (const int value : flow.node(node).outputs) read.erase(value);
  }
  for (const int value : read) {
    const OnnxListing::Value& listed = flow.listing().values[value];
    if (listed.initializer != nullptr) *graph.add_initializer() = *listed.initializer;
    if (listed.sparse_initializer != nullptr) *graph.add_sparse_initializer() = *listed.sparse_initializer;
    if (known.contains(value)) DeclareInput(listed.name, known.at(value), part);
  }
  for (const int value : read) {
    if (!known.contains(value)) continue;
    if (const auto words = ElementsAsAxes(known.at(value), part.sizes)) part.sizes.held[flow.name(value)] = *words;
  }
  for (const int value : outputs) {
    onnx::ValueInfoProto& output = *graph.add_output();
    output.set_name(flow.name(value));
    if (known.contains(value))
      output.mutable_type()->mutable_tensor_type()->set_elem_type(known.at(value).element_type);
  }
  return part;
}

}  // namespace hone
