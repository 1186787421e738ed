// Reads the structure of an ONNX file. Its operators are in the files beside this one.
#include <unordered_map>
#include <unordered_set>

#include "absl/strings/match.h"
#include "src/base/text.h"
#include "src/model/import/onnx/external_data.h"
#include "src/model/import/onnx/file.h"
#include "src/model/import/onnx/functions.h"
#include "src/model/import/onnx/node.h"
#include "src/model/import/onnx/notes.h"
#include "src/model/import/onnx/tensor.h"
#include "src/model/import/session.h"

namespace hone {
namespace {

constexpr int64_t kNewestOpset = 29;

const OnnxConverters& Converters() {
  static const OnnxConverters& converters = *[] {
    auto* all = new OnnxConverters;
    AddOnnxArithmetic(*all);
    AddOnnxAttention(*all);
    AddOnnxBlocks(*all);
    AddOnnxEinsum(*all);
    AddOnnxGridSample(*all);
    AddOnnxLayers(*all);
    AddOnnxNormalizations(*all);
    AddOnnxRecurrent(*all);
    AddOnnxShaping(*all);
    AddOnnxResize(*all);
    AddOnnxQuantized(*all);
    return all;
  }();
  return converters;
}

// Operators that hone cannot run, but can see past in a file that declares no inner shapes.
bool KeepsType(const std::string& type) {
  return absl::StrContains(
      " Acos Acosh Asin Asinh Atan Atanh BitShift Celu Cosh Hardmax LRN MeanVarianceNormalization"
      " ReverseSequence Shrink Sinh Tan ",
      " " + type + " ");
}

bool IsDefaultDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

// Each is a loop, and loops do not nest.
bool IsRecurrent(const std::string& type) { return type == "GRU" || type == "RNN" || type.ends_with("LSTM"); }

// Null unless the node is a Scan that has one.
const onnx::GraphProto* BodyOf(const onnx::NodeProto& node) {
  if (node.op_type() != "Scan") return nullptr;
  const auto body = std::ranges::find(node.attribute(), "body", &onnx::AttributeProto::name);
  return body != node.attribute().end() && body->has_g() ? &body->g() : nullptr;
}

// The tensors that a body reads and does not make.
std::set<std::string> OuterNamesIn(const onnx::GraphProto* body) {
  std::set<std::string> names;
  if (body == nullptr) return names;
  for (const onnx::NodeProto& node : body->node()) names.insert(node.input().begin(), node.input().end());
  for (const onnx::ValueInfoProto& output : body->output()) names.insert(output.name());
  for (const onnx::ValueInfoProto& input : body->input()) names.erase(input.name());
  for (const onnx::TensorProto& initializer : body->initializer()) names.erase(initializer.name());
  for (const onnx::NodeProto& node : body->node()) {
    for (const std::string& name : node.output()) names.erase(name);
  }
  names.erase("");
  return names;
}

class OnnxImporter {
 public:
  OnnxImporter(const onnx::ModelProto& model, std::filesystem::path path, ImportSession& session)
      : graph_(model.graph()), path_(std::move(path)), session_(session), b_(session.builder()) {
    const auto opset = std::ranges::find_if(model.opset_import(), IsDefaultDomain, &onnx::OperatorSetIdProto::domain);
    if (opset != model.opset_import().end()) opset_ = opset->version();
    for (const onnx::SparseTensorProto& tensor : graph_.sparse_initializer())
      sparse_initializers_[Number(tensor.values().name())] = &tensor;
    for (const onnx::TensorProto& tensor : graph_.initializer()) initializers_[Number(tensor.name())] = &tensor;
    for (const auto* list : {&graph_.value_info(), &graph_.output()}) {
      for (const onnx::ValueInfoProto& info : *list) declared_[Number(info.name())] = &info.type().tensor_type();
    }
  }

  absl::Status Run() {
    if (opset_ > kNewestOpset) {
      session_.AddNotice(
          absl::StrCat("the model has opset ", opset_, ", and hone reads its operators as opset ", kNewestOpset,
                       " defines them. Compare the outputs with another runtime's, or export it for that one"));
    }
    for (const onnx::ValueInfoProto& input : graph_.input()) {
      const int value = Number(input.name());
      if (!initializers_.contains(value) && !sparse_initializers_.contains(value))
        HONE_RETURN_IF_ERROR(AddInput(input));
    }
    for (const onnx::NodeProto& file : graph_.node()) nodes_.push_back(ListNode(file));
    std::vector<int> outputs;
    for (const onnx::ValueInfoProto& output : graph_.output()) outputs.push_back(Number(output.name()));
    read_.insert(outputs.begin(), outputs.end());
    const FileReader reader = {
        .name = [&](int value) { return Printable(names_[value]); },
        .constant = [&](int value) { return AddConstant(value); },
        .declared_type = [&](int value) { return DeclaredType(value); },
        .element_type = [&](int value, DType held) { return ElementType{held, narrowings_[value]}; },
        .convert = [&](int index,
                       const TensorIds& operands) { return Convert(graph_.node(index), nodes_[index], operands); },
        .is_known = [&](int index) { return Converters().contains(nodes_[index].origin.type); },
        .keeps_type = [&](int index) { return KeepsType(nodes_[index].origin.type); }};
    HONE_RETURN_IF_ERROR(session_.AddNodes(nodes_, reader));
    for (const int value : outputs) HONE_RETURN_IF_ERROR(session_.AddOutput(value, reader));
    DescribeQuantizedPorts();
    return absl::OkStatus();
  }

 private:
  int Number(const std::string& name) {
    if (name.empty()) return -1;
    const auto [entry, added] = numbers_.emplace(name, static_cast<int>(names_.size()));
    if (added) names_.push_back(name);
    return entry->second;
  }

  absl::Status AddInput(const onnx::ValueInfoProto& input) {
    const onnx::TypeProto::Tensor& tensor = input.type().tensor_type();
    const absl::StatusOr<ElementType> element =
        input.type().has_tensor_type() ? OnnxElementType(tensor.elem_type()) : Unsupported("it is no tensor");
    if (!element.ok()) {
      return Unsupported("input '", Printable(input.name()), "': ", element.status().message(),
                         ". Export the model with float32 or integer tensors as inputs");
    }
    DeclaredInput file = {.name = input.name(),
                          .rank = tensor.has_shape() ? DeclaredInput::kKnown : DeclaredInput::kUnknown};
    for (const auto& axis : tensor.shape().dim()) {
      file.shape.push_back(axis.has_dim_value() ? axis.dim_value() : -1);
      file.axis_names.push_back(axis.dim_param());
    }
    const Shape& declared = file.shape;
    const int value = Number(input.name());
    HONE_ASSIGN_OR_RETURN(const SizeList shape, session_.AddInput(value, *element, file));
    narrowings_[value] = element->narrowing;
    for (int axis = 0; axis < std::ssize(declared); ++axis) {
      if (tensor.shape().dim(axis).has_dim_param()) symbols_[tensor.shape().dim(axis).dim_param()] = shape[axis];
      resized_ |= declared[axis] >= 0 && declared[axis] != shape[axis];
    }
    return absl::OkStatus();
  }

  // After its own inputs come those that its body reads from outside.
  FileNode ListNode(const onnx::NodeProto& file) {
    FileNode node;
    for (const std::string& name : file.input()) node.inputs.push_back(Number(name));
    for (const std::string& name : OuterNamesIn(BodyOf(file))) node.inputs.push_back(Number(name));
    for (const std::string& name : file.output()) node.outputs.push_back(Number(name));
    read_.insert(node.inputs.begin(), node.inputs.end());
    if (!node.inputs.empty() && (file.op_type().starts_with("Cast") || file.op_type() == "IsInf"))
      read_as_stored_.insert(node.inputs[0]);
    node.origin.name = Printable(file.name().empty() && !file.output().empty() ? file.output(0) : file.name());
    node.origin.type =
        Printable(IsDefaultDomain(file.domain()) ? file.op_type() : file.domain() + "." + file.op_type());
    return node;
  }

  absl::StatusOr<TensorId> AddConstant(int value) {
    const auto dense = initializers_.find(value);
    const bool is_dense = dense != initializers_.end();
    if (!is_dense && !sparse_initializers_.contains(value)) return kNoTensor;
    HONE_ASSIGN_OR_RETURN(const OnnxTensor tensor, is_dense ? ReadOnnxTensor(*dense->second, path_)
                                                            : ReadOnnxTensor(*sparse_initializers_.at(value), path_));
    if (is_dense && dense->second->data_location() == onnx::TensorProto::EXTERNAL)
      session_.CountExternalBytes(StoredBytes(tensor.type, tensor.values.size()));
    narrowings_[value] = tensor.type.narrowing;
    return b_.Constant(tensor.values);
  }

  std::optional<TensorType> DeclaredType(int value) const {
    const auto declared = declared_.find(value);
    if (resized_ || declared == declared_.end() || !declared->second->has_shape()) return std::nullopt;
    const absl::StatusOr<ElementType> element = OnnxElementType(declared->second->elem_type());
    if (!element.ok()) return std::nullopt;
    TensorType type = {element->held, {}};
    for (const auto& axis : declared->second->shape().dim()) {
      if (!axis.has_dim_value() && !symbols_.contains(axis.dim_param())) return std::nullopt;
      type.shape.push_back(axis.has_dim_value() ? axis.dim_value() : b_.Current(symbols_.at(axis.dim_param())));
    }
    return type;
  }

  // Goes by the fields that are set, because early files leave the attribute's type out.
  void ReadAttribute(const onnx::AttributeProto& attribute, OnnxDetails& node) {
    const std::string& name = attribute.name();
    // These are hints to a runtime's memory planner, and notes that tools leave for themselves.
    if (name != "consumed_inputs" && !name.starts_with("__")) node.unread.insert(name);
    if (attribute.has_s() || attribute.type() == onnx::AttributeProto::STRING) {
      node.texts[name] = {Printable(attribute.s())};
    } else if (!attribute.strings().empty() || attribute.type() == onnx::AttributeProto::STRINGS) {
      std::vector<std::string>& texts = node.texts[name];
      for (const std::string& text : attribute.strings()) texts.push_back(Printable(text));
    } else if (attribute.has_t() || attribute.has_sparse_tensor()) {
      const absl::StatusOr<OnnxTensor> tensor =
          attribute.has_t() ? ReadOnnxTensor(attribute.t(), path_) : ReadOnnxTensor(attribute.sparse_tensor(), path_);
      if (!tensor.ok()) b_.Fail(tensor.status());
      node.numbers[name] = tensor.value_or(OnnxTensor()).values;
      node.tensor_types[name] = tensor.value_or(OnnxTensor()).type;
    } else if (attribute.has_f() || attribute.type() == onnx::AttributeProto::FLOAT) {
      node.numbers[name] = Array::FromFloats({}, {attribute.f()});
    } else if (attribute.has_i() || attribute.type() == onnx::AttributeProto::INT) {
      node.numbers[name] = Array::FromInts(DType::kInt64, {}, {attribute.i()});
    } else if (!attribute.floats().empty() || attribute.type() == onnx::AttributeProto::FLOATS) {
      node.numbers[name] =
          Array::FromFloats({attribute.floats_size()}, {attribute.floats().begin(), attribute.floats().end()});
    } else if (!attribute.ints().empty() || attribute.type() == onnx::AttributeProto::INTS || !attribute.has_type()) {
      node.numbers[name] =
          Array::FromInts(DType::kInt64, {attribute.ints_size()}, {attribute.ints().begin(), attribute.ints().end()});
    }
  }

  // Adds the nodes of a body, which has these arguments and these tensors from outside, and gives its results.
  TensorIds AddBody(const onnx::GraphProto& body, const TensorIds& arguments, std::map<int, TensorId> tensors) {
    if (std::ssize(arguments) != body.input_size())
      return {
          b_.Fail(Invalid("its body takes ", Count(body.input_size(), "input"), ", and is given ", arguments.size()))};
    for (int i = 0; i < body.input_size(); ++i) tensors[Number(body.input(i).name())] = arguments[i];
    for (const onnx::TensorProto& initializer : body.initializer()) {
      const absl::StatusOr<OnnxTensor> tensor = initializer.data_location() == onnx::TensorProto::EXTERNAL
                                                    ? Unsupported("its body has constants in another file")
                                                    : ReadOnnxTensor(initializer, path_);
      tensors[Number(initializer.name())] = tensor.ok() ? b_.Constant(tensor->values) : b_.Fail(tensor.status());
    }
    const auto find = [&](int value) {
      if (value < 0 || tensors.contains(value)) return value < 0 ? kNoTensor : tensors.at(value);
      return b_.Fail(
          Invalid("its body reads tensor '", Printable(names_[value]), "' before anything gives it a value"));
    };
    std::vector<FileNode> nodes;
    for (const onnx::NodeProto& proto : body.node()) nodes.push_back(ListNode(proto));
    for (const onnx::ValueInfoProto& output : body.output()) read_.insert(Number(output.name()));
    for (int i = 0; i < body.node_size() && b_.ok(); ++i) {
      if (!Converters().contains(nodes[i].origin.type) || BodyOf(body.node(i)) != nullptr ||
          IsRecurrent(nodes[i].origin.type))
        return {b_.Fail(Unsupported("its body has ", nodes[i].origin.Describe(), ", which hone cannot run in a loop"))};
      TensorIds inputs(nodes[i].inputs.size());
      std::ranges::transform(nodes[i].inputs, inputs.begin(), find);
      const TensorIds results = b_.ok() ? Convert(body.node(i), nodes[i], inputs) : TensorIds();
      for (size_t k = 0; k < std::min(results.size(), nodes[i].outputs.size()); ++k)
        tensors[nodes[i].outputs[k]] = results[k];
    }
    TensorIds results;
    for (const onnx::ValueInfoProto& output : body.output()) results.push_back(find(Number(output.name())));
    return results;
  }

  TensorIds Convert(const onnx::NodeProto& proto, const FileNode& file, TensorIds inputs) {
    OnnxDetails details;
    for (const onnx::AttributeProto& attribute : proto.attribute()) ReadAttribute(attribute, details);
    if (const onnx::GraphProto* body = BodyOf(proto)) {
      std::map<int, TensorId> outer;
      for (size_t i = proto.input_size(); i < inputs.size(); ++i) outer[file.inputs[i]] = inputs[i];
      inputs.resize(proto.input_size());
      details.add_body = [=, this](const TensorIds& arguments) { return AddBody(*body, arguments, outer); };
    }
    for (const int value : file.inputs) details.input_narrowings.push_back(narrowings_[value]);
    for (const int value : file.outputs) details.outputs_read.push_back(value >= 0 && read_.contains(value));
    details.is_read_as_stored = !file.outputs.empty() && read_as_stored_.contains(file.outputs[0]);
    if (!b_.ok()) return {};
    const OnnxNode node(b_, inputs, opset_, details);
    TensorIds results = Converters().at(file.origin.type)(node);
    if (!details.unread.empty())
      b_.Fail(Unsupported("its attribute '", Printable(*details.unread.begin()), "' is not supported"));
    b_.Fail(node.CheckInputsRead());
    for (size_t i = 0; i < std::min(results.size(), file.outputs.size()) && b_.ok(); ++i) {
      if (file.outputs[i] >= 0) narrowings_[file.outputs[i]] = NarrowingOf(i, results[i], inputs, details);
    }
    return results;
  }

  // A result keeps the name of its narrow type, but is not rounded to it. onnxruntime too computes a chain of float16
  // operators in float32, and models count on that: the square in a layer norm is often beyond float16. Only a Cast and
  // an output round. ONNX has no arithmetic on narrow integers, and the operators that make them keep to their range.
  ElementType::Narrowing NarrowingOf(size_t output, TensorId result, const TensorIds& inputs,
                                     const OnnxDetails& details) const {
    if (details.result_narrowings.contains(output)) return details.result_narrowings.at(output);
    const auto like =
        std::ranges::find_if(inputs, [&](TensorId id) { return id != kNoTensor && b_.dtype(id) == b_.dtype(result); });
    return like == inputs.end() ? ElementType::kNone : details.input_narrowings[like - inputs.begin()];
  }

  // ONNX tensors carry no scales, so the nodes next to an integer input or output say what it means.
  void DescribeQuantizedPorts() {
    Graph& graph = b_.graph();
    for (Port& output : graph.outputs) {
      if (const auto source = b_.MadeBy<op::Quantize>(output.tensor)) output.quantization = source->op.quantization;
    }
    std::unordered_map<TensorId, Quantization> read_as;
    for (const Node& node : graph.nodes) {
      if (const auto* dequantize = node.As<op::Dequantize>()) read_as.emplace(node.inputs[0], dequantize->quantization);
    }
    for (Port& input : graph.inputs) {
      if (read_as.contains(input.tensor)) input.quantization = read_as.at(input.tensor);
    }
  }

  const onnx::GraphProto& graph_;
  std::filesystem::path path_;
  ImportSession& session_;
  GraphBuilder& b_;
  int64_t opset_ = 1;
  std::unordered_map<std::string, int> numbers_;
  std::vector<std::string> names_;
  std::unordered_map<int, const onnx::TensorProto*> initializers_;
  std::unordered_map<int, const onnx::SparseTensorProto*> sparse_initializers_;
  std::unordered_map<int, ElementType::Narrowing> narrowings_;
  std::unordered_set<int> read_;
  std::unordered_set<int> read_as_stored_;
  std::unordered_map<int, const onnx::TypeProto::Tensor*> declared_;
  std::map<std::string, Size> symbols_;
  std::vector<FileNode> nodes_;
  bool resized_ = false;  // The file's shapes for inner tensors do not hold.
};

}  // namespace

absl::StatusOr<Importer> OpenOnnx(const std::string& bytes, const std::filesystem::path& path) {
  const auto model = std::make_shared<onnx::ModelProto>();
  HONE_RETURN_IF_ERROR(ParseOnnxFile(bytes, *model));
  HONE_RETURN_IF_ERROR(InlineFunctions(*model));
  return Importer{.add_to = [model, path](ImportSession& session) { return OnnxImporter(*model, path, session).Run(); },
                  .external_files = ExternalDataLocations(*model),
                  .onnx_notes = NotesOf(*model)};
}

}  // namespace hone
