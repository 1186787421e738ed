// From a TFLite file to a graph: what all operators have in common. Each one's own part is in tflite_*.cc.
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "src/base/text.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/variables.h"
#include "src/model/import/tflite/node.h"
#include "src/model/import/tflite/tensors.h"

namespace hone {
namespace {

const TfliteConverters& Converters() {
  static const TfliteConverters& converters = *[] {
    auto* all = new TfliteConverters;
    AddTfliteArithmetic(*all);
    AddTfliteLayers(*all);
    AddTfliteRecurrent(*all);
    AddTfliteShaping(*all);
    return all;
  }();
  return converters;
}

// `types` has a space before and after each.
bool IsAmong(const FileNode& node, absl::string_view types) {
  return absl::StrContains(types, " " + node.origin.type + " ");
}

constexpr absl::string_view kOnVariables = " VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE ";
// The runtime does these without a look at scales.
constexpr absl::string_view kOnStoredValues = " CAST RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE STABLEHLO_COMPOSITE ";
// And these too, which matters only where the scale of the output is not that of the input.
constexpr absl::string_view kCopying =
    " SLICE STRIDED_SLICE REVERSE_V2 UNPACK SPLIT_V TILE BROADCAST_TO GATHER GATHER_ND DEPTH_TO_SPACE SPACE_TO_DEPTH"
    " BATCH_TO_SPACE_ND MIRROR_PAD RESIZE_NEAREST_NEIGHBOR DENSIFY ";
// Beside float32 activations, these take weights that are typed UINT8 for int8.
constexpr absl::string_view kHybrid =
    " FULLY_CONNECTED CONV_2D DEPTHWISE_CONV_2D EMBEDDING_LOOKUP UNIDIRECTIONAL_SEQUENCE_LSTM "
    "BIDIRECTIONAL_SEQUENCE_LSTM ";
// Others take int32 for plain numbers, or for a bias.
constexpr absl::string_view kScalingInt32 = " QUANTIZE DEQUANTIZE ";

class TfliteImporter {
 public:
  TfliteImporter(const TfliteFile& file, ImportSession& session)
      : file_(file), session_(session), b_(session.builder()), tensors_(file, b_), variables_(b_) {}

  absl::Status Run() {
    for (const int value : file_.inputs) HONE_RETURN_IF_ERROR(AddInput(value));
    FindVariables();
    const FileReader reader = {
        .name = [&](int value) { return Printable(file_.values[value].name); },
        .constant = [&](int value) { return AddConstant(value); },
        .declared_type = [&](int value) { return DeclaredType(value); },
        .element_type = [&](int value, DType held) { return tensors_.TypeOf(value).value_or(ElementType{held}); },
        .convert = [&](int index, const TensorIds& operands) { return Convert(index, operands); },
        .is_known = [&](int index) { return IsKnown(file_.nodes[index]); }};
    HONE_RETURN_IF_ERROR(session_.AddNodes(file_.nodes, reader));
    for (const int value : file_.outputs) {
      if (tensors_.IsResource(value))
        return Unsupported("output '", reader.name(value), "' is a variable, and no tensor");
      HONE_RETURN_IF_ERROR(session_.AddOutput(value, reader));
      Port& port = b_.graph().outputs.back();
      if (port.tensor != kNoTensor) port.quantization = tensors_.QuantizationOf(value, b_.type(port.tensor));
    }
    variables_.Finish();
    return b_.TakeStatus();
  }

 private:
  static bool IsKnown(const FileNode& node) {
    return Converters().contains(node.origin.type) || IsAmong(node, kOnVariables);
  }

  absl::Status AddInput(int value) {
    const tfl::Tensor& tensor = tensors_.At(value);
    const std::string& name = file_.values[value].name;
    const absl::StatusOr<ElementType> element = tensors_.TypeOf(value);
    if (!element.ok()) {
      return Unsupported("input '", Printable(name), "': ", element.status().message(),
                         ". Convert the model with float32 or integer inputs");
    }
    const Shape declared = ToShape(LengthOf(tensor.shape_signature()) > 0 ? tensor.shape_signature() : tensor.shape());
    // Old files never say that a tensor has a rank.
    const auto rank =
        declared.empty() && !tensor.has_rank() ? DeclaredInput::kScalarUnlessGiven : DeclaredInput::kKnown;
    HONE_ASSIGN_OR_RETURN(const SizeList shape, session_.AddInput(value, *element, {name, declared, rank}));
    if (rank == DeclaredInput::kScalarUnlessGiven && shape.empty())
      session_.AddNotice(absl::StrCat("input '", Printable(name),
                                      "' has no shape, so it is taken for a scalar; --shape sets another"));
    resized_ |= shape != ToShape(tensor.shape());
    b_.graph().inputs.back().quantization = tensors_.QuantizationOf(value, {element->held, shape});
    return b_.TakeStatus();
  }

  // A variable is a resource with a name, or a tensor that is marked as one.
  void FindVariables() {
    for (size_t index = 0; index < file_.nodes.size(); ++index) {
      const FileNode& node = file_.nodes[index];
      const TfliteOperator& op = file_.operators[index];
      if (const tfl::VarHandle* handle = op.file->options_as_VarHandle(); handle != nullptr && !node.outputs.empty()) {
        variable_names_[node.outputs[0]] = NameOfResource(*handle);
      }
      if (node.origin.type == "ASSIGN_VARIABLE" && !op.runs_once && !node.inputs.empty() &&
          variable_names_.contains(node.inputs[0]))
        variables_.MarkWrittenInRuns(variable_names_.at(node.inputs[0]));
    }
  }

  // The container and the name may hold any character, so both are quoted: no two variables get the same text.
  static std::string NameOfResource(const tfl::VarHandle& handle) {
    const std::string name = absl::StrCat("'", absl::CEscape(flatbuffers::GetString(handle.name())), "'");
    const std::string container = absl::CEscape(flatbuffers::GetString(handle.container()));
    return container.empty() ? name : absl::StrCat(name, " in '", container, "'");
  }
  static std::string NameOfMarkedVariable(int value) { return absl::StrCat("number ", value); }

  std::optional<TensorType> DeclaredType(int value) const {
    const absl::StatusOr<ElementType> element = tensors_.TypeOf(value);
    if (!element.ok() || resized_) return std::nullopt;
    return TensorType{element->held, ToShape(tensors_.At(value).shape())};
  }

  // As in LiteRT, a marked variable starts at its zero point if it is int8, and at 0 with any other type.
  absl::StatusOr<TensorId> AddConstant(int value) {
    HONE_ASSIGN_OR_RETURN(const std::optional<Array> constant, tensors_.Constant(value));
    if (constant) return b_.Constant(*constant);
    if (!tensors_.At(value).is_variable()) return kNoTensor;
    HONE_ASSIGN_OR_RETURN(const ElementType element, tensors_.TypeOf(value));
    Array first({element.held, ToShape(tensors_.At(value).shape())});
    if (element.held != DType::kInt8) return b_.Constant(first);
    const int64_t zero_point = tensors_.QuantizationOf(value, first.type()).value_or(Quantization()).zero_point();
    for (int64_t i = 0; i < first.size() && zero_point != 0; ++i) first.SetInt(i, zero_point);
    return b_.Constant(first);
  }

  TensorIds UseVariable(const FileNode& node, const TfliteOperator& op, const TfliteNode& n) {
    if (node.origin.type == "VAR_HANDLE") {
      n.options<tfl::VarHandle>().Ignore({"container", "name"});  // FindVariables has read them.
      return {b_.Scalar(DType::kInt32, 0)};                       // Its readers go by its value's number.
    }
    n.IgnoreInput(0);
    if (node.inputs.empty() || !variable_names_.contains(node.inputs[0]))
      return {b_.Fail(Unsupported("its variable does not come from a VAR_HANDLE"))};
    const std::string& name = variable_names_.at(node.inputs[0]);
    if (node.origin.type == "READ_VARIABLE") {
      if (op.runs_once) return {b_.Fail(Unsupported("reading a variable before the first run is not supported"))};
      return {variables_.Read(name)};
    }
    op.runs_once ? variables_.SetFirstValue(name, n.in(1)) : variables_.Write(name, n.in(1));
    return {};
  }

  TensorId ReadMarkedVariable(int value, TensorId first) {
    const std::string name = NameOfMarkedVariable(value);
    variables_.MarkWrittenInRuns(name);
    if (!variables_.HasFirstValue(name)) variables_.SetFirstValue(name, first);
    return variables_.Read(name);
  }

  bool WorksOnStoredValues(const FileNode& node, const TensorIds& stored) {
    if (IsAmong(node, kOnStoredValues) || IsAmong(node, kOnVariables)) return true;
    if (!IsAmong(node, kCopying) || stored.empty() || stored[0] == kNoTensor || node.outputs.empty()) return false;
    const tfl::Quantization* from = tensors_.At(node.inputs[0]).quantization();
    const tfl::Quantization* to = tensors_.At(node.outputs[0]).quantization();
    const TensorType type = b_.type(stored[0]);
    if (tensors_.TypeOf(node.outputs[0]).value_or(ElementType()).held != type.dtype) return false;
    if (from == nullptr || to == nullptr || LengthOf(from->scale()) != 1 || LengthOf(to->scale()) != 1) return true;
    return tensors_.QuantizationOf(node.inputs[0], type) != tensors_.QuantizationOf(node.outputs[0], type);
  }

  TensorId RealInput(const FileNode& node, int value, TensorId stored, bool gives_float) {
    if (tensors_.HasBlocks(value)) return tensors_.DequantizedBlocks(value, stored);
    if (b_.dtype(stored) == DType::kInt32 && !IsAmong(node, kScalingInt32) && !IsLstm(node)) return stored;
    std::optional<Quantization> q = tensors_.QuantizationOf(value, b_.type(stored));
    if (!q) return stored;
    const bool is_hybrid = gives_float && value != node.inputs[0] && IsAmong(node, kHybrid);
    if (is_hybrid && tensors_.TypeOf(value).value_or(ElementType()) == ElementType{DType::kUInt8}) {
      stored = b_.Convert(stored, DType::kInt8);
      std::ranges::fill(q->zero_points, 0);
    }
    return b_.Dequantize(stored, *q);
  }

  static bool IsLstm(const FileNode& node) { return node.origin.type.ends_with("_LSTM"); }

  TensorId StoredResult(const FileNode& node, int value, TensorId result, ElementType type, bool on_stored_values,
                        const TensorIds& stored) {
    const bool quantizes = IsFloat(b_.dtype(result)) && !on_stored_values;
    if (quantizes && tensors_.HasBlocks(value)) return b_.Fail(Unsupported("only weights can be quantized in blocks"));
    if (const auto q = quantizes ? tensors_.QuantizationOf(value, {type.held, b_.shape(result)}) : std::nullopt)
      return QuantizeTo(b_, result, *q, type);
    if (type.is_narrow_integer() && node.origin.type == "CAST")  // Unlike in ONNX, it saturates.
      result = b_.Clamp(result, {static_cast<float>(type.lowest()), static_cast<float>(type.highest())});
    return CastResult(b_, result, type, node.origin.type == "CAST" ? TensorIds() : stored);
  }

  absl::Status CheckFields(const FileNode& node, const tfl::Operator& file) const {
    HONE_RETURN_IF_ERROR(CheckNoNewerFields(&file, *tfl::OperatorTypeTable(), "it"));
    const bool has_more =
        file.more_options_type() != tfl::MoreOptions::NONE && node.origin.type != "STABLEHLO_COMPOSITE";
    if (has_more || file.large_options_size() != 0)
      return Unsupported("it has options of a kind that hone does not read");
    if (node.outputs.empty() && node.origin.type != "ASSIGN_VARIABLE") return Invalid("it has no outputs");
    return absl::OkStatus();
  }

  TensorIds Convert(int index, TensorIds stored) {
    const FileNode& node = file_.nodes[index];
    const TfliteOperator& op = file_.operators[index];
    b_.Fail(CheckFields(node, *op.file));
    TfliteDetails details = {*op.file, TfliteOptions(*op.file)};
    std::vector<ElementType> output_types;
    for (const int value : node.outputs) {
      const absl::StatusOr<ElementType> type =
          node.origin.type == "VAR_HANDLE" ? ElementType{DType::kInt32} : tensors_.TypeOf(value);
      b_.Fail(type.status());
      details.output_types.push_back(output_types.emplace_back(type.value_or(ElementType())).held);
    }
    for (const int value : IsLstm(node) ? op.intermediates : std::vector<int>()) {
      const DType dtype = value < 0 ? DType::kFloat32 : tensors_.TypeOf(value).value_or(ElementType()).held;
      details.intermediates.push_back(value < 0 ? std::nullopt : tensors_.QuantizationOf(value, {dtype, {}}));
    }
    if (!b_.ok()) return {};

    details.is_hybrid = stored.size() > 1 && !output_types.empty() && IsFloat(details.output_types[0]) &&
                        IsFloat(b_.dtype(stored[0])) && IsByte(b_.dtype(stored[1]));
    const bool on_stored_values = WorksOnStoredValues(node, stored);
    TensorIds inputs = stored;
    for (size_t i = 0; i < stored.size() && b_.ok(); ++i) {
      if (stored[i] == kNoTensor) continue;
      if (tensors_.IsResource(node.inputs[i]) && !IsAmong(node, kOnVariables))
        b_.Fail(Unsupported("it takes a variable, and no tensor"));
      if (tensors_.At(node.inputs[i]).is_variable())
        inputs[i] = stored[i] = ReadMarkedVariable(node.inputs[i], stored[i]);
      if (!on_stored_values) inputs[i] = RealInput(node, node.inputs[i], stored[i], IsFloat(details.output_types[0]));
    }
    if (!b_.ok()) return {};

    const TfliteNode n(b_, inputs, details);
    TensorIds results = IsAmong(node, kOnVariables) ? UseVariable(node, op, n) : Converters().at(node.origin.type)(n);
    b_.Fail(details.options.CheckAllRead());
    b_.Fail(n.CheckInputsRead());
    for (const auto& [input, value] : details.updates) {
      if (b_.ok() && tensors_.At(node.inputs[input]).is_variable())
        variables_.Write(NameOfMarkedVariable(node.inputs[input]), value);
    }
    for (size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i)
      results[i] = StoredResult(node, node.outputs[i], results[i], output_types[i], on_stored_values, stored);
    return results;
  }

  const TfliteFile& file_;
  ImportSession& session_;
  GraphBuilder& b_;
  TfliteTensors tensors_;
  Variables variables_;
  std::map<int, std::string> variable_names_;  // By the value of a handle.
  bool resized_ = false;                       // The file's shapes for inner tensors do not hold.
};

}  // namespace

absl::StatusOr<Importer> OpenTflite(const std::string& bytes) {
  HONE_ASSIGN_OR_RETURN(TfliteFile file, ReadTfliteFile(bytes));
  return Importer{[file = std::move(file)](ImportSession& session) { return TfliteImporter(file, session).Run(); }};
}

}  // namespace hone
