// Reads the structure of a TFLite file. Its operators are in the tflite_*.cc files beside this one.
#include "src/base/text.h"
#include "src/graph/functions.h"
#include "src/import/encodings.h"
#include "src/import/session.h"
#include "src/import/tflite_node.h"

namespace hone {
namespace {

enum FileType : uint8_t { kFloat16 = 1, kFloat64 = 10, kInt4 = 17 };

absl::StatusOr<DType> ToDType(int type) {
  static const auto& kTypes = *new std::map<int, DType>{
      {0, DType::kFloat32},        {kFloat16, DType::kFloat32}, {2, DType::kInt32},   {3, DType::kUInt8},
      {4, DType::kInt64},          {6, DType::kBool},           {7, DType::kInt16},   {9, DType::kInt8},
      {kFloat64, DType::kFloat32}, {16, DType::kUInt16},        {kInt4, DType::kInt8}};
  if (const auto found = kTypes.find(type); found != kTypes.end()) return found->second;
  return Unsupported("its element type (number ", type, " in the TFLite schema) is not supported");
}

Encoding EncodingOf(int type) {
  return type == kFloat16   ? Encoding::kFloat16
         : type == kFloat64 ? Encoding::kFloat64
         : type == kInt4    ? Encoding::kNibbles
                            : Encoding::kPlain;
}

const TfliteConverters& Converters() {
  static const TfliteConverters& converters = *[] {
    auto* all = new TfliteConverters;
    AddTfliteLayers(*all);
    AddTfliteArithmetic(*all);
    AddTfliteShaping(*all);
    return all;
  }();
  return converters;
}

template <typename T>
int64_t Size(const flatbuffers::Vector<T>* vector) {
  return vector == nullptr ? 0 : vector->size();
}

class TfliteImporter {
 public:
  TfliteImporter(const std::string& bytes, ImportSession& session)
      : bytes_(bytes),
        model_(*tfl::GetModel(bytes.data())),
        graph_(*model_.subgraphs()->Get(0)),
        session_(session),
        b_(session.builder()) {}

  absl::Status Run() {
    HONE_RETURN_IF_ERROR(CheckNodeCount(Size(graph_.operators())));
    HONE_RETURN_IF_ERROR(ListNodes());
    HONE_ASSIGN_OR_RETURN(const std::vector<int> inputs, Values(graph_.inputs(), 0));
    HONE_ASSIGN_OR_RETURN(const std::vector<int> outputs, Values(graph_.outputs(), 0));
    for (const int value : inputs) HONE_RETURN_IF_ERROR(AddInput(value));
    const FileReader reader = {
        .name = [&](int value) { return Printable(RawName(value)); },
        .constant = [&](int value) { return AddConstant(value); },
        .declared_type = [&](int value) { return DeclaredType(value); },
        .convert = [&](int index, const TensorIds& operands) { return Convert(index, operands); },
        .is_known = [&](int index) { return Converters().contains(nodes_[index].origin.type); }};
    HONE_RETURN_IF_ERROR(session_.AddNodes(nodes_, reader));
    for (const int value : outputs) {
      HONE_RETURN_IF_ERROR(session_.AddOutput(value, reader));
      Port& port = b_.graph().outputs.back();
      if (port.tensor != kNoTensor) port.quantization = QuantizationOf(value, b_.type(port.tensor));
    }
    return b_.TakeStatus();
  }

 private:
  const tfl::Tensor& TensorAt(int value) const { return *graph_.tensors()->Get(value); }
  std::string RawName(int value) const {
    return Size(TensorAt(value).name()) > 0 ? TensorAt(value).name()->str() : absl::StrCat("tensor_", value);
  }

  absl::StatusOr<std::vector<int>> Values(const flatbuffers::Vector<int32_t>* indices, int lowest) const {
    std::vector<int> values;
    for (const int64_t index : ToShape(indices)) {
      if (index < lowest || index >= Size(graph_.tensors()))
        return Invalid("the file is damaged: there is no tensor ", index);
      values.push_back(static_cast<int>(index));
    }
    return values;
  }

  absl::Status ListNodes() {
    // Operators may all point at one long list or name, which each would copy.
    int64_t allowance = 16 * std::ssize(bytes_);
    for (int index = 0; index < Size(graph_.operators()); ++index) {
      const tfl::Operator& file = *graph_.operators()->Get(index);
      if (file.code_index() >= Size(model_.codes()))
        return Invalid("the file is damaged: operator ", index, " has no code");
      const tfl::OperatorCode& code = *model_.codes()->Get(file.code_index());
      FileNode& node = nodes_.emplace_back();
      HONE_ASSIGN_OR_RETURN(node.inputs, Values(file.inputs(), -1));
      HONE_ASSIGN_OR_RETURN(node.outputs, Values(file.outputs(), 0));
      node.origin.name = node.outputs.empty() ? absl::StrCat("operator_", index) : Printable(RawName(node.outputs[0]));
      node.origin.type = TfliteOperatorName(std::max<int>(code.small_code(), code.code()));
      if (node.origin.type == "CUSTOM" && code.custom_name() != nullptr)
        node.origin.type = Printable(code.custom_name()->str());
      allowance -= std::ssize(node.inputs) + std::ssize(node.outputs) + std::ssize(node.origin.name) +
                   std::ssize(node.origin.type);
      if (allowance < 0) return Invalid("the file is damaged: its operators list more than it can hold");
    }
    return absl::OkStatus();
  }

  absl::Status AddInput(int value) {
    const tfl::Tensor& tensor = TensorAt(value);
    const absl::StatusOr<DType> dtype = ToDType(tensor.type());
    if (!dtype.ok() || EncodingOf(tensor.type()) != Encoding::kPlain) {
      return Unsupported("input '", Printable(RawName(value)), "' has an element type that hone does not compute in. ",
                         "Convert the model with float32 or integer inputs");
    }
    const Shape declared = ToShape(Size(tensor.shape_signature()) > 0 ? tensor.shape_signature() : tensor.shape());
    HONE_ASSIGN_OR_RETURN(const Shape shape, session_.AddInput(value, RawName(value), {*dtype, declared}));
    resized_ |= shape != ToShape(tensor.shape());
    b_.graph().inputs.back().quantization = QuantizationOf(value, {*dtype, shape});
    return b_.TakeStatus();
  }

  std::optional<TensorType> DeclaredType(int value) const {
    const absl::StatusOr<DType> dtype = ToDType(TensorAt(value).type());
    if (!dtype.ok() || resized_) return std::nullopt;
    return TensorType{*dtype, ToShape(TensorAt(value).shape())};
  }

  absl::StatusOr<absl::string_view> BufferOf(const tfl::Tensor& tensor) const {
    if (tensor.buffer() >= Size(model_.buffers())) return absl::string_view();
    const tfl::Buffer& buffer = *model_.buffers()->Get(tensor.buffer());
    if (buffer.offset() > 1) {
      if (buffer.offset() > bytes_.size() || buffer.size() > bytes_.size() - buffer.offset()) {
        return Invalid("the file is truncated: the data lie beyond its end. Download or export the model again");
      }
      return absl::string_view(bytes_).substr(buffer.offset(), buffer.size());
    }
    if (buffer.data() == nullptr) return absl::string_view();
    return absl::string_view(reinterpret_cast<const char*>(buffer.data()->data()), buffer.data()->size());
  }

  absl::StatusOr<TensorId> AddConstant(int value) {
    const tfl::Tensor& tensor = TensorAt(value);
    if (tensor.sparsity() != nullptr)
      return Unsupported("sparse weights are not supported; convert the model without sparsity");
    if (tensor.is_variable()) return Unsupported("state that is kept between runs is not supported");
    HONE_ASSIGN_OR_RETURN(const DType dtype, ToDType(tensor.type()));
    const TensorType type = {dtype, ToShape(tensor.shape())};
    HONE_RETURN_IF_ERROR(CheckLimits(type));
    HONE_ASSIGN_OR_RETURN(const absl::string_view data, BufferOf(tensor));
    if (data.empty() && type.elements() > 0) return kNoTensor;
    const int64_t needed = StoredBytes(type, EncodingOf(tensor.type()));
    if (std::ssize(data) < needed)
      return Invalid("it is truncated: ", ToString(type), " needs ", needed, " bytes, and it has ", data.size());
    const auto [shared, is_new] = decoded_.try_emplace({tensor.buffer(), tensor.type(), type.elements()});
    if (is_new) shared->second = Decode(type, EncodingOf(tensor.type()), data.substr(0, needed));
    return b_.Constant(shared->second.Reshaped(type.shape));
  }

  std::optional<Quantization> QuantizationOf(int value, const TensorType& type) {
    const tfl::Quantization* file = TensorAt(value).quantization();
    if (file == nullptr || Size(file->scale()) == 0 || IsFloat(type.dtype) || SizeOf(type.dtype) > 2 ||
        type.dtype == DType::kBool) {
      return std::nullopt;
    }
    // The 64-bit zero points may be misaligned in the file, so they are copied out as bytes.
    const int64_t count = Size(file->zero_point());
    const char* zero_points = count == 0 ? "" : reinterpret_cast<const char*>(file->zero_point()->Data());
    absl::StatusOr<Quantization> quantization = MakeQuantization(
        {file->scale()->begin(), file->scale()->end()},
        Array::FromBytes({DType::kInt64, {count}}, {zero_points, static_cast<size_t>(8 * count)}).Ints(), file->axis(),
        type);
    if (quantization.ok()) return *std::move(quantization);
    b_.Fail(WithContext(quantization.status(), absl::StrCat("tensor '", Printable(RawName(value)), "'")));
    return std::nullopt;
  }

  TensorIds Convert(int index, const TensorIds& stored) {
    const FileNode& file = nodes_[index];
    // The runtime does these without a look at scales.
    const std::string& type = file.origin.type;
    const bool on_stored_values =
        type == "CAST" || type == "RESHAPE" || type == "SQUEEZE" || type == "EXPAND_DIMS" || type == "TRANSPOSE";
    TfliteNode node = {{b_, stored}, *graph_.operators()->Get(index)};
    for (size_t i = 0; i < stored.size() && !on_stored_values; ++i) {
      if (stored[i] == kNoTensor) continue;
      if (const auto q = QuantizationOf(file.inputs[i], b_.type(stored[i])))
        node.inputs[i] = b_.Dequantize(stored[i], *q);
    }
    for (const int value : file.outputs) {
      const absl::StatusOr<DType> dtype = ToDType(TensorAt(value).type());
      if (!dtype.ok()) b_.Fail(dtype.status());
      node.output_types.push_back(dtype.value_or(DType::kFloat32));
    }
    if (file.outputs.empty()) b_.Fail(Invalid("it has no outputs"));
    if (!b_.ok()) return {};

    TensorIds results = Converters().at(file.origin.type)(node);
    for (size_t i = 0; i < std::min(results.size(), file.outputs.size()); ++i) {
      const DType dtype = node.output_types[i];
      const auto q = QuantizationOf(file.outputs[i], {dtype, b_.shape(results[i])});
      results[i] = q && IsFloat(b_.dtype(results[i])) && !on_stored_values ? b_.Quantize(results[i], *q, dtype)
                                                                           : b_.Convert(results[i], dtype);
    }
    return results;
  }

  const std::string& bytes_;
  const tfl::Model& model_;
  const tfl::Subgraph& graph_;
  ImportSession& session_;
  GraphBuilder& b_;
  std::vector<FileNode> nodes_;
  // By buffer, type and count, since tensors may share a buffer.
  std::map<std::tuple<uint32_t, int, int64_t>, Array> decoded_;
  bool resized_ = false;  // The file's shapes for inner tensors do not hold.
};

}  // namespace

TensorId TfliteNode::Activate(TensorId x, int activation) const {
  static constexpr std::array<op::Clamp, 4> kClamps = {{{}, {.min = 0}, {-1, 1}, {0, 6}}};
  if (activation == 4) return b.Map(x, Tanh);
  if (activation < 0 || activation > 4)
    return b.Fail(Unsupported("fused activation ", activation, " is not supported"));
  return activation == 0 ? x : b.Clamp(x, kClamps[activation]);
}

absl::Status ImportTflite(const std::string& bytes, ImportSession& session) {
  constexpr int kMaxDepth = 16;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()),
                                 std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1), kMaxDepth,
                                 16 * kMaxNodes);
  if (!tfl::VerifyModelBuffer(verifier)) {
    return Invalid("this TFLite file is truncated or damaged. Download or export the model again");
  }
  if (Size(tfl::GetModel(bytes.data())->subgraphs()) == 0) return Invalid("this TFLite file holds no graph");
  return TfliteImporter(bytes, session).Run();
}

}  // namespace hone
