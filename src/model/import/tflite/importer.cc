// From a TFLite file to a graph: what all operators have in common. Each one's own part is in the files beside this
// one.
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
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
    AddTfliteControl(*all);
    AddTfliteLayers(*all);
    AddTfliteMediaPipe(*all);
    AddTfliteSignals(*all);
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
constexpr absl::string_view kOnStoredValues =
    " CAST RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE STABLEHLO_COMPOSITE IF WHILE ";
// And these too, which matters only where the scale of the output is not that of the input.
constexpr absl::string_view kCopying =
    " SLICE STRIDED_SLICE REVERSE_V2 UNPACK SPLIT_V TILE BROADCAST_TO GATHER GATHER_ND DEPTH_TO_SPACE SPACE_TO_DEPTH"
    " BATCH_TO_SPACE_ND MIRROR_PAD RESIZE_NEAREST_NEIGHBOR DENSIFY ";
// Beside float32 activations, these take weights that are typed UINT8 for int8.
constexpr absl::string_view kHybrid =
    " FULLY_CONNECTED CONV_2D DEPTHWISE_CONV_2D EMBEDDING_LOOKUP UNIDIRECTIONAL_SEQUENCE_LSTM "
    "BIDIRECTIONAL_SEQUENCE_LSTM ";
// A complex tensor is held as its two parts. These take both, and the second list moves each part alike.
constexpr absl::string_view kOnBothParts = " COMPLEX_ABS REAL IMAG ";
constexpr absl::string_view kOnEachPart =
    " RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE SLICE STRIDED_SLICE REVERSE_V2 UNPACK PACK SPLIT SPLIT_V TILE GATHER PAD"
    " CONCATENATION ";

// Others take int32 for plain numbers, or for a bias.
constexpr absl::string_view kScalingInt32 = " QUANTIZE DEQUANTIZE ";

class TfliteImporter {
 public:
  TfliteImporter(const TfliteFile& file, bool has_picked_signature, ImportSession& session)
      : file_(file),
        has_picked_signature_(has_picked_signature),
        session_(session),
        b_(session.builder()),
        tensors_(file, b_),
        variables_(b_) {}

  absl::Status Run() {
    for (const int value : file_.main.inputs) HONE_RETURN_IF_ERROR(AddInput(value));
    if (file_.signatures.size() > 1 && !has_picked_signature_) {
      session_.AddNotice(absl::StrCat("the file has the signatures '", absl::StrJoin(file_.signatures, "', '"),
                                      "'. Its first graph is used, and --signature picks another"));
    }
    FindVariables();
    const FileReader reader = {
        .name = [&](int value) { return Printable(file_.values[value].name); },
        .constant = [&](int value) { return AddConstant(value); },
        .declared_type = [&](int value) { return DeclaredType(value); },
        .element_type = [&](int value, DType held) { return tensors_.TypeOf(value).value_or(ElementType{held}); },
        .convert = [&](int index, const TensorIds& operands) { return Convert(index, operands); },
        .is_known = [&](int index) { return IsKnown(file_.nodes[index]); }};
    HONE_RETURN_IF_ERROR(session_.AddNodes(file_.nodes, file_.main, reader));
    for (const int value : file_.main.outputs) {
      if (tensors_.IsResource(value))
        return Unsupported("output '", reader.name(value), "' is a variable, and no tensor");
      if (tensors_.IsComplex(value))
        return Unsupported("output '", reader.name(value),
                           "' is complex. Convert the model with its real and imaginary parts as outputs");
      HONE_RETURN_IF_ERROR(session_.AddOutput(value, reader));
      Port& port = b_.graph().outputs.back();
      const Port names = NamesOfPort(value, file_.main.outputs, file_.signed_outputs);
      port.name = Printable(names.name);
      port.alias = names.alias;
      if (port.tensor != kNoTensor) port.quantization = tensors_.QuantizationOf(value, b_.type(port.tensor));
    }
    variables_.Finish();
    return b_.TakeStatus();
  }

 private:
  static bool IsKnown(const FileNode& node) {
    return Converters().contains(node.origin.type) || IsAmong(node, kOnVariables);
  }

  // A port has the name of its tensor, and that in the signature as its alias. Picking a signature swaps the two.
  Port NamesOfPort(int value, const std::vector<int>& side, const std::map<int, std::string>& signed_names) const {
    const auto names_of = [&](int port) {
      const std::string& own = file_.values[port].name;
      if (!signed_names.contains(port)) return std::pair(own, std::string());
      return has_picked_signature_ ? std::pair(signed_names.at(port), own) : std::pair(own, signed_names.at(port));
    };
    const auto [name, alias] = names_of(value);
    const bool is_taken =
        std::ranges::any_of(side, [&, alias = alias](int other) { return names_of(other).first == alias; });
    return {.name = name, .alias = is_taken ? "" : Printable(alias)};
  }

  absl::Status AddInput(int value) {
    const tfl::Tensor& tensor = tensors_.At(value);
    const Port names = NamesOfPort(value, file_.main.inputs, file_.signed_inputs);
    const std::string& name = names.name;
    const absl::StatusOr<ElementType> element = tensors_.TypeOf(value);
    if (!element.ok()) {
      return Unsupported("input '", Printable(name), "': ", element.status().message(),
                         ". Convert the model with float32 or integer inputs");
    }
    const Shape declared = ToShape(LengthOf(tensor.shape_signature()) > 0 ? tensor.shape_signature() : tensor.shape());
    // Old files never say that a tensor has a rank.
    const auto rank =
        declared.empty() && !tensor.has_rank() ? DeclaredInput::kScalarUnlessGiven : DeclaredInput::kKnown;
    HONE_ASSIGN_OR_RETURN(const SizeList shape,
                          session_.AddInput(value, *element, {name, declared, rank, {}, names.alias}));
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

  // Gives the real parts of the outputs, and keeps the imaginary ones.
  TensorIds ConvertComplex(const FileNode& node, TensorIds inputs, TfliteDetails& details) {
    const auto convert = [&](const TensorIds& operands) {
      const TfliteNode n(b_, operands, details);
      TensorIds results = Converters().at(node.origin.type)(n);
      b_.Fail(details.options.CheckAllRead());
      b_.Fail(n.CheckInputsRead());
      return results;
    };
    details.output_types.assign(node.outputs.size(), DType::kFloat32);
    TensorIds other_parts = inputs;
    bool has_both_parts = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!imaginary_parts_.contains(node.inputs[i])) continue;
      other_parts[i] = imaginary_parts_.at(node.inputs[i]);
      has_both_parts = true;
    }
    if (has_both_parts && node.origin.type == "SHAPE") return convert(inputs);
    if (has_both_parts && IsAmong(node, kOnBothParts) && inputs.size() == 1)
      return convert({inputs[0], other_parts[0]});
    TensorIds real;
    TensorIds imaginary;
    if (node.origin.type == "RFFT2D" && !has_both_parts) {
      imaginary = convert(inputs);
      real = {imaginary.front()};
      imaginary.erase(imaginary.begin());
    } else if (has_both_parts && IsAmong(node, kOnEachPart)) {
      real = convert(inputs);
      imaginary = convert(other_parts);
    } else {
      b_.Fail(Unsupported("complex values can only be moved, or turned into real ones"));
    }
    for (size_t i = 0; i < std::min(imaginary.size(), node.outputs.size()); ++i) {
      if (!tensors_.IsComplex(node.outputs[i])) b_.Fail(Invalid("its output must be complex"));
      imaginary_parts_[node.outputs[i]] = imaginary[i];
    }
    return real;
  }

  TensorIds Convert(int index, TensorIds stored) {
    const FileNode& node = file_.nodes[index];
    const TfliteOperator& op = file_.operators[index];
    b_.Fail(CheckFields(node, *op.file));
    TfliteDetails details = {*op.file, TfliteOptions(*op.file), session_.control()};
    details.add_body = [&](size_t which, const TensorIds& arguments) {
      return session_.AddBody(op.bodies.at(which), arguments);
    };
    const auto is_complex = [&](int value) { return value >= 0 && tensors_.IsComplex(value); };
    if (b_.ok() && (std::ranges::any_of(node.inputs, is_complex) || std::ranges::any_of(node.outputs, is_complex)))
      return ConvertComplex(node, stored, details);
    const auto is_variable = [&](int value) { return value >= 0 && tensors_.At(value).is_variable(); };
    if (b_.body() != 0 && (IsAmong(node, kOnVariables) || std::ranges::any_of(node.inputs, is_variable)))
      b_.Fail(Unsupported("a variable cannot be used inside IF or WHILE"));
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
  bool has_picked_signature_;
  ImportSession& session_;
  GraphBuilder& b_;
  TfliteTensors tensors_;
  Variables variables_;
  std::map<int, std::string> variable_names_;  // By the value of a handle.
  std::map<int, TensorId> imaginary_parts_;
  bool resized_ = false;  // The file's shapes for inner tensors do not hold.
};

}  // namespace

absl::StatusOr<Importer> OpenTflite(const std::string& bytes, const std::string& signature) {
  HONE_ASSIGN_OR_RETURN(TfliteFile file, ReadTfliteFile(bytes, signature));
  return Importer{[file = std::move(file), is_picked = !signature.empty()](ImportSession& session) {
    return TfliteImporter(file, is_picked, session).Run();
  }};
}

}  // namespace hone
