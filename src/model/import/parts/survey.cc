#include "src/model/import/parts/survey.h"

#include "onnx/onnx.pb.h"
#include "src/model/import/onnx/importer.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

std::optional<DType> PortTypeOf(int element_type) {
  const absl::StatusOr<ElementType> element = OnnxElementType(element_type);
  const absl::StatusOr<DType> type = element.ok() ? PortType(*element) : element.status();
  return type.ok() ? std::optional(*type) : std::nullopt;
}

int OnnxNumberOf(DType dtype) {
  int number = onnx::TensorProto::FLOAT;
  while (PortTypeOf(number) != dtype) HONE_CHECK(++number <= onnx::TensorProto::DOUBLE);
  return number;
}

// A batch is usually 1, but whoever leaves it open may mean to use it.
IntList UnderLoad(IntList sizes) {
  for (int64_t& size : sizes) size = std::max<int64_t>(size, 8);
  return sizes;
}

class Surveyor {
 public:
  Surveyor(const OnnxListing& file, const Graph& graph, std::string tag)
      : file_(file), graph_(graph), tag_(std::move(tag)), usually_(SubstitutingValues(graph.sizes.usual)) {}

  ValueFacts Describe(TensorId tensor, DType port_type) {
    ValueFacts facts = {OnnxNumberOf(port_type), ExtentsOf(graph_.type(tensor).shape)};
    for (Extent& extent : facts.shape)
      extent.range = {std::max(extent.range.least, kAnySize.least), std::min(extent.range.most, kAnySize.most)};
    const TensorType& type = graph_.type(tensor);
    const bool is_short = type.rank() <= 1 && type.elements().known() && type.elements().known_value() <= kMaxRank;
    if (!is_short || (type.dtype != DType::kInt64 && type.dtype != DType::kInt32)) return facts;
    const Node* maker = graph_.producer(tensor);
    if (const Array* constant = graph_.constant(tensor)) facts.elements = ExtentsOf(constant->Ints());
    if (maker != nullptr && maker->As<op::Sizes>()) facts.elements = ExtentsOf(maker->As<op::Sizes>()->values);
    return facts;
  }

  std::vector<NodeFacts> DescribeNodes(const std::vector<int>& unsupported) {
    std::vector<NodeFacts> nodes(file_.main.nodes.size());
    for (const int origin : unsupported) {
      NodeFacts& facts = nodes[PlaceOf(origin)];
      const Origin& cause = graph_.origins[origin];
      facts.runs = false;
      if (!facts.refusal.empty() || cause.unsupported.empty()) continue;
      const bool is_inside = origin != file_.main.nodes[PlaceOf(origin)];
      facts.refusal = is_inside ? absl::StrCat(cause.Describe(), ": ", cause.unsupported) : cause.unsupported;
    }
    for (const Node& node : graph_.nodes) {
      if (nodes.empty()) break;
      NodeFacts& facts = nodes[PlaceOf(node.origin)];
      facts.macs = under_load_(facts.macs + MacsOf(node)).known_value();
      // A provider is not told when a run is to be terminated.
      if (node.As<op::Loop>() && node.As<op::Loop>()->is_open_ended())
        facts = {.runs = false, .refusal = "its loop might never end, and only onnxruntime can be told to stop it"};
    }
    return nodes;
  }

 private:
  // Of the node of the main graph that this one is, or lies in. The nodes of a body are numbered just before it.
  size_t PlaceOf(int origin) const {
    return std::ranges::lower_bound(file_.main.nodes, origin) - file_.main.nodes.begin();
  }

  Size MacsOf(const Node& node) const {
    if (!node.As<op::Conv>() && !node.As<op::MatMul>()) return 0;
    const TensorType& result = graph_.type(node.outputs[0]);
    if (node.As<op::MatMul>()) return result.elements() * graph_.type(node.inputs[0]).shape.back();
    return FloorDivide(result.elements(), result.shape.back()) * graph_.type(node.inputs[1]).elements();
  }

  std::vector<Extent> ExtentsOf(const SizeList& sizes) {
    std::vector<Extent> extents;
    for (const Size& size : sizes) {
      // The name becomes that of a symbol, and must still be unambiguous inside a later formula.
      const std::string name = size.symbol() != nullptr ? ToString(size) : "(" + ToString(size) + ")";
      extents.push_back({size.depends_on_data() ? tag_ + name : name, size.range(), usually_(size).known_value()});
    }
    return extents;
  }

  const OnnxListing& file_;
  const Graph& graph_;
  std::string tag_;
  Substitution usually_;
  Substitution under_load_ = SubstitutingValues(UnderLoad(graph_.sizes.usual));
};

}  // namespace

bool IsTypeOfPorts(int element_type) { return PortTypeOf(element_type).has_value(); }

absl::StatusOr<Survey> SurveyOnnx(const onnx::ModelProto& model, const std::filesystem::path& path,
                                  const GivenSizes& sizes, const std::string& tag) {
  HONE_ASSIGN_OR_RETURN(const OnnxListing listing, ListOnnxGraph(model.graph()));
  const ImportOptions options = {.sizes = sizes, .allow_other_shapes = true};
  InputSizes inputs(options);
  ImportSession session(inputs, ImportSession::kSurvey);
  HONE_ASSIGN_OR_RETURN(const auto port_types, AddOnnxNodes(model, listing, path, session));
  ImportedModel found = {.sized = std::move(session.builder().graph())};
  found.sized.axes = inputs.axes();
  HONE_RETURN_IF_ERROR(ChooseUsualSizes(sizes, found));

  Surveyor surveyor(listing, found.graph(), tag);
  Survey survey = {.nodes = surveyor.DescribeNodes(session.unsupported())};
  // Bodies may use the same names for their own values.
  std::vector<int> values = listing.main.inputs;
  for (const int node : listing.main.nodes)
    values.insert(values.end(), listing.nodes[node].outputs.begin(), listing.nodes[node].outputs.end());
  for (const int value : values) {
    if (!port_types.contains(value)) continue;
    survey.values[listing.values[value].name] = surveyor.Describe(session.tensors().at(value), port_types.at(value));
  }
  return survey;
}

}  // namespace hone
