// Reads the structure of an ONNX file. Its operators are in the files beside this one.
#include "src/model/import/onnx/importer.h"

#include <unordered_map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "src/base/text.h"
#include "src/model/import/onnx/external_data.h"
#include "src/model/import/onnx/file.h"
#include "src/model/import/onnx/functions.h"
#include "src/model/import/onnx/listing.h"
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
    AddOnnxControl(*all);
    AddOnnxEinsum(*all);
    AddOnnxGridSample(*all);
    AddOnnxGroupQuery(*all);
    AddOnnxLayers(*all);
    AddOnnxNormalizations(*all);
    AddOnnxRecurrent(*all);
    AddOnnxShaping(*all);
    AddOnnxResize(*all);
    AddOnnxRoiAlign(*all);
    AddOnnxRotary(*all);
    AddOnnxSequences(*all);
    AddOnnxSignals(*all);
    AddOnnxRandom(*all);
    AddOnnxWindows(*all);
    AddOnnxQuantized(*all);
    AddOnnxFused(*all);
    return all;
  }();
  return converters;
}

bool TakesSequences(const std::string& type) {
  return type.starts_with("Sequence") || type == "ConcatFromSequence" || type == "Identity" || type == "Loop";
}

class OnnxImporter {
 public:
  OnnxImporter(const onnx::ModelProto& model, const OnnxListing& file, std::filesystem::path path,
               ImportSession& session)
      : graph_(model.graph()), file_(file), path_(std::move(path)), session_(session), b_(session.builder()) {
    const auto opset = std::ranges::find_if(model.opset_import(), IsDefaultDomain, &onnx::OperatorSetIdProto::domain);
    if (opset != model.opset_import().end()) opset_ = opset->version();
  }

  absl::Status AddInputsAndNodes() {
    if (opset_ > kNewestOpset) {
      session_.AddNotice(
          absl::StrCat("the model has opset ", opset_, ", and hone reads its operators as opset ", kNewestOpset,
                       " defines them. Compare the outputs with another runtime's, or export it for that one"));
    }
    for (int i = 0; i < graph_.input_size(); ++i) {
      const int value = file_.main.inputs[i];
      if (value < 0 || !IsInitializer(value)) HONE_RETURN_IF_ERROR(AddInput(graph_.input(i), value));
    }
    HoldGivenSizes();
    return session_.AddNodes(file_.nodes, file_.main, reader_);
  }

  std::map<int, DType> PortTypes() const {
    std::map<int, DType> types;
    for (const auto& [value, tensor] : session_.tensors()) {
      if (tensor == kNoTensor || sequences_.contains(tensor)) continue;
      const absl::StatusOr<DType> type = PortType(reader_.element_type(value, b_.dtype(tensor)));
      if (type.ok()) types[value] = *type;
    }
    return types;
  }

  absl::Status Run() {
    HONE_RETURN_IF_ERROR(AddInputsAndNodes());
    for (const int value : file_.main.outputs) {
      HONE_RETURN_IF_ERROR(session_.AddOutput(value, reader_));
      if (sequences_.contains(b_.graph().outputs.back().tensor))
        return Unsupported("output '", reader_.name(value),
                           "' is a sequence. Export the model with tensors as outputs");
    }
    DescribeQuantizedPorts();
    return absl::OkStatus();
  }

 private:
  bool IsInitializer(int value) const {
    return file_.values[value].initializer != nullptr || file_.values[value].sparse_initializer != nullptr;
  }

  absl::Status AddInput(const onnx::ValueInfoProto& input, int value) {
    const onnx::TypeProto::Tensor& tensor = input.type().tensor_type();
    const absl::StatusOr<ElementType> element =
        input.type().has_tensor_type() ? OnnxElementType(tensor.elem_type()) : Unsupported("it is no tensor");
    if (!element.ok()) {
      return Unsupported("input '", Printable(input.name()), "': ", element.status().message(),
                         ". Export the model with float32 or integer tensors as inputs");
    }
    DeclaredInput file = {.name = input.name(),
                          .rank = tensor.has_shape() ? DeclaredInput::kKnown : DeclaredInput::kUnknown};
    if (read_in_one_branch_.contains(value)) file.only_branch = read_in_one_branch_.at(value);
    for (const auto& axis : tensor.shape().dim()) {
      file.shape.push_back(axis.has_dim_value() ? axis.dim_value() : -1);
      file.axis_names.push_back(axis.dim_param());
    }
    const Shape& declared = file.shape;
    HONE_ASSIGN_OR_RETURN(const SizeList shape, session_.AddInput(value, *element, file));
    narrowings_[value] = element->narrowing;
    for (int axis = 0; axis < std::ssize(declared); ++axis) {
      if (tensor.shape().dim(axis).has_dim_param()) symbols_[tensor.shape().dim(axis).dim_param()] = shape[axis];
      resized_ |= declared[axis] >= 0 && declared[axis] != shape[axis];
    }
    return absl::OkStatus();
  }

  void HoldGivenSizes() {
    const auto& held = session_.given_sizes().held;
    for (int i = 0; i < graph_.input_size(); ++i) {
      if (!held.contains(graph_.input(i).name())) continue;
      SizeList elements;
      for (const std::string& word : held.at(graph_.input(i).name())) {
        int64_t number = 0;
        elements.push_back(absl::SimpleAtoi(word, &number) ? number : symbols_.at(word));
      }
      session_.HoldSizes(file_.main.inputs[i], elements);
    }
  }

  absl::StatusOr<TensorId> AddConstant(int value) {
    if (!IsInitializer(value)) return kNoTensor;
    const onnx::TensorProto* dense = file_.values[value].initializer;
    HONE_ASSIGN_OR_RETURN(const OnnxTensor tensor,
                          dense != nullptr ? ReadOnnxTensor(*dense, path_)
                                           : ReadOnnxTensor(*file_.values[value].sparse_initializer, path_));
    if (dense != nullptr && dense->data_location() == onnx::TensorProto::EXTERNAL)
      session_.CountExternalBytes(StoredBytes(tensor.type, tensor.values.size()));
    narrowings_[value] = tensor.type.narrowing;
    return b_.Constant(tensor.values);
  }

  std::optional<TensorType> DeclaredType(int value) const {
    const onnx::TypeProto::Tensor* declared = file_.values[value].declared;
    if (resized_ || declared == nullptr || !declared->has_shape()) return std::nullopt;
    const absl::StatusOr<ElementType> element = OnnxElementType(declared->elem_type());
    if (!element.ok()) return std::nullopt;
    TensorType type = {element->held, {}};
    for (const auto& axis : declared->shape().dim()) {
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

  // A body's last inputs and outputs stand for the node's last ones, and are as narrow as those.
  TensorIds AddBody(int index, const std::string& attribute, const TensorIds& arguments, OnnxDetails& details) {
    const FileNode& node = file_.nodes[index];
    const OnnxListing::Operator& op = file_.operators[index];
    if (!op.bodies.contains(attribute)) return {b_.Fail(Invalid("it has no ", attribute))};
    const FileBody& body = op.bodies.at(attribute);
    for (int64_t back = 1; back <= std::min<int64_t>(std::ssize(body.inputs), op.file->input_size()); ++back)
      narrowings_[*(body.inputs.end() - back)] = narrowings_[node.inputs[op.file->input_size() - back]];
    TensorIds results = session_.AddBody(body, arguments);
    for (size_t back = 1; back <= std::min(body.outputs.size(), node.outputs.size()); ++back)
      details.result_narrowings[node.outputs.size() - back] = narrowings_[body.outputs[body.outputs.size() - back]];
    return results;
  }

  TensorIds Convert(int index, TensorIds inputs) {
    const FileNode& file = file_.nodes[index];
    const onnx::NodeProto& proto = *file_.operators[index].file;
    inputs.resize(proto.input_size());
    OnnxDetails details = {.control = session_.control(), .sequences = sequences_};
    details.add_body = [&](const std::string& attribute, const TensorIds& arguments) {
      return AddBody(index, attribute, arguments, details);
    };
    for (const onnx::AttributeProto& attribute : proto.attribute()) ReadAttribute(attribute, details);
    for (const int value : file.inputs) details.input_narrowings.push_back(narrowings_[value]);
    for (const int value : file.outputs) details.outputs_read.push_back(value >= 0 && file_.values[value].is_read);
    details.is_read_as_stored =
        !file.outputs.empty() && file.outputs[0] >= 0 && file_.values[file.outputs[0]].is_read_as_stored;
    if (!TakesSequences(file.origin.type) &&
        std::ranges::any_of(inputs, [&](TensorId id) { return sequences_.contains(id); }))
      b_.Fail(Invalid("an input is a sequence, where a tensor is needed"));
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
  const OnnxListing& file_;
  const std::map<int, int> read_in_one_branch_ = file_.ReadInOneBranch();
  std::filesystem::path path_;
  ImportSession& session_;
  GraphBuilder& b_;
  int64_t opset_ = 1;
  std::unordered_map<int, ElementType::Narrowing> narrowings_;
  OnnxSequences sequences_;
  std::map<std::string, Size> symbols_;
  bool resized_ = false;  // The file's shapes for inner tensors do not hold.
  const FileReader reader_ = {
      .name = [this](int value) { return Printable(file_.values[value].name); },
      .constant = [this](int value) { return AddConstant(value); },
      .declared_type = [this](int value) { return DeclaredType(value); },
      .element_type = [this](int value, DType held) { return ElementType{held, narrowings_[value]}; },
      .convert = [this](int index, const TensorIds& operands) { return Convert(index, operands); },
      .is_known = [this](int index) { return Converters().contains(file_.nodes[index].origin.type); },
      .keeps_type = [this](int index) { return KeepsType(file_.nodes[index].origin.type); },
      .can_go_back = true};
};

}  // namespace

bool KeepsType(const std::string& type) {
  return absl::StrContains(
      " Acos Acosh Asin Asinh Atanh BitShift Celu Cosh Hardmax LRN MeanVarianceNormalization"
      " ReverseSequence Shrink Sinh Tan ",
      " " + type + " ");
}

absl::StatusOr<std::map<int, DType>> AddOnnxNodes(const onnx::ModelProto& model, const OnnxListing& listing,
                                                  const std::filesystem::path& path, ImportSession& session) {
  OnnxImporter importer(model, listing, path, session);
  HONE_RETURN_IF_ERROR(importer.AddInputsAndNodes());
  return importer.PortTypes();
}

absl::StatusOr<Importer> OpenOnnx(const std::string& bytes, const std::filesystem::path& path) {
  const auto model = std::make_shared<onnx::ModelProto>();
  HONE_RETURN_IF_ERROR(ParseOnnxFile(bytes, *model));
  HONE_RETURN_IF_ERROR(InlineFunctions(*model));
  HONE_ASSIGN_OR_RETURN(OnnxListing listing, ListOnnxGraph(model->graph()));
  return Importer{.add_to = [model, file = std::move(listing),
                             path](ImportSession& session) { return OnnxImporter(*model, file, path, session).Run(); },
                  .external_files = ExternalDataLocations(*model),
                  .onnx_notes = NotesOf(*model),
                  .metadata = MetadataOf(*model)};
}

}  // namespace hone
