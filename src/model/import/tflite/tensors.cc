#include "src/model/import/tflite/tensors.h"

#include "src/base/arithmetic.h"
#include "src/base/text.h"
#include "src/model/builder/blocks.h"
#include "src/model/import/tflite/sparse.h"

namespace hone {
namespace {

constexpr int kComplex64Type = 8;
constexpr int kResourceType = 13;

absl::Status CheckFields(const tfl::Tensor& tensor) {
  HONE_RETURN_IF_ERROR(CheckNoNewerFields(&tensor, *tfl::TensorTypeTable(), "a tensor"));
  HONE_RETURN_IF_ERROR(CheckNoNewerFields(tensor.sparsity(), *tfl::SparsityTypeTable(), "a tensor's sparsity"));
  if (tensor.external_buffer() != 0)
    return Unsupported("weights in another file are not supported; export the model as one file");
  const tfl::Quantization* quantization = tensor.quantization();
  if (quantization == nullptr) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(CheckNoNewerFields(quantization, *tfl::QuantizationTypeTable(), "a tensor's quantization"));
  if (quantization->details_type() != tfl::QuantizationDetails::NONE && quantization->details_as_Blockwise() == nullptr)
    return Unsupported("custom and multi-axis quantization are not supported; quantize by channel or in blocks");
  return CheckNoNewerFields(quantization->details_as_Blockwise(), *tfl::BlockwiseTypeTable(), "a tensor's blocks");
}

}  // namespace

bool TfliteTensors::IsResource(int value) const { return At(value).type() == kResourceType; }
bool TfliteTensors::IsComplex(int value) const { return At(value).type() == kComplex64Type; }

absl::StatusOr<ElementType> TfliteTensors::TypeOf(const tfl::Tensor& tensor) {
  using enum DType;
  static const auto& kTypes = *new std::map<int, ElementType>{{0, {kFloat32}},
                                                              {1, kFloat16Type},
                                                              {2, {kInt32}},
                                                              {3, {kUInt8}},
                                                              {4, {kInt64}},
                                                              {6, {kBool}},
                                                              {7, {kInt16}},
                                                              {9, {kInt8}},
                                                              {10, {kFloat64}},
                                                              {16, {kUInt16}},
                                                              {17, {kInt8, ElementType::kFourBits}},
                                                              {18, {kFloat32, ElementType::kBFloat16}},
                                                              {19, {kInt8, ElementType::kTwoBits}},
                                                              {20, {kUInt8, ElementType::kFourBits}}};
  HONE_RETURN_IF_ERROR(CheckFields(tensor));
  if (kTypes.contains(tensor.type())) return kTypes.at(tensor.type());
  return Unsupported("its element type (number ", int{tensor.type()}, " in the TFLite schema) is not supported");
}

absl::StatusOr<absl::string_view> TfliteTensors::BufferOf(const tfl::Tensor& tensor) const {
  if (tensor.buffer() >= LengthOf(file_.model->buffers())) return absl::string_view();
  const tfl::Buffer& buffer = *file_.model->buffers()->Get(tensor.buffer());
  if (buffer.offset() > 1) {
    if (buffer.offset() > file_.bytes.size() || buffer.size() > file_.bytes.size() - buffer.offset())
      return Invalid("the file is truncated: the data lie beyond its end. Download or export the model again");
    return file_.bytes.substr(buffer.offset(), buffer.size());
  }
  if (buffer.data() == nullptr) return absl::string_view();
  return absl::string_view(reinterpret_cast<const char*>(buffer.data()->data()), buffer.data()->size());
}

absl::StatusOr<std::optional<Array>> TfliteTensors::Constant(const tfl::Tensor& tensor) {
  HONE_ASSIGN_OR_RETURN(const ElementType element, TypeOf(tensor));
  const TensorType type = {element.held, ToShape(tensor.shape())};
  HONE_RETURN_IF_ERROR(CheckLimits(type));
  HONE_ASSIGN_OR_RETURN(const absl::string_view data, BufferOf(tensor));
  const bool is_sparse = tensor.sparsity() != nullptr;
  const Shape shape = type.shape.known_values();
  const int64_t count = is_sparse ? std::min(std::ssize(data) * 8 / element.bits(), Product(shape)) : Product(shape);
  if (data.empty() && count > 0) return std::optional<Array>();
  const int64_t needed = StoredBytes(element, count);
  if (std::ssize(data) < needed)
    return Invalid("it is truncated: ", element.name(), " ", ToString(type.shape), " needs ", needed,
                   " bytes, and it has ", data.size());
  const auto [shared, is_new] = decoded_.try_emplace({tensor.buffer(), tensor.type(), count});
  if (is_new) shared->second = Decode(element, {count}, data.substr(0, needed));
  if (!is_sparse) return std::optional(shared->second.Reshaped(shape));
  HONE_ASSIGN_OR_RETURN(const Array dense, Densify(*tensor.sparsity(), shared->second, shape));
  return std::optional(dense);
}

std::optional<Quantization> TfliteTensors::QuantizationOf(int value, const TensorType& type) {
  const tfl::Quantization* file = At(value).quantization();
  const bool can_have_one = !IsFloatingPoint(type.dtype) && SizeOf(type.dtype) <= 4 && type.dtype != DType::kBool;
  if (file == nullptr || LengthOf(file->scale()) == 0 || !can_have_one || HasBlocks(value)) return std::nullopt;
  // The 64-bit zero points may be misaligned in the file, so they are copied out as bytes.
  const int64_t count = LengthOf(file->zero_point());
  const char* zero_points = count == 0 ? "" : reinterpret_cast<const char*>(file->zero_point()->Data());
  absl::StatusOr<Quantization> quantization =
      MakeQuantization({file->scale()->begin(), file->scale()->end()},
                       Array::FromBytes({DType::kInt64, {count}}, {zero_points, static_cast<size_t>(8 * count)}).Ints(),
                       file->axis(), type);
  if (quantization.ok()) return *std::move(quantization);
  // Converters leave a scale of 0 on plain int32 tensors.
  if (type.dtype != DType::kInt32 || file->scale()->Get(0) != 0)
    b_.Fail(WithContext(quantization.status(), absl::StrCat("tensor '", Printable(file_.values[value].name), "'")));
  return std::nullopt;
}

bool TfliteTensors::HasBlocks(int value) const {
  return At(value).quantization() != nullptr && At(value).quantization()->details_as_Blockwise() != nullptr;
}

TensorId TfliteTensors::BlockParameters(int value, int64_t index, const Shape& shape) {
  const tfl::Subgraph& graph = *file_.values[value].subgraph;
  if (index < 0 || index >= LengthOf(graph.tensors()))
    return b_.Fail(Invalid("the file is damaged: there is no tensor ", index));
  const absl::StatusOr<std::optional<Array>> values = Constant(*graph.tensors()->Get(index));
  if (!values.ok()) return b_.Fail(values.status());
  const std::optional<Array>& array = *values;
  if (!array) return b_.Fail(Unsupported("the scales and zero points of blocks must be constants"));
  return b_.Reshape(b_.Constant(*array), shape);
}

// The runtime takes the blocks to lie along the last axis, whatever the file says.
TensorId TfliteTensors::DequantizedBlocks(int value, TensorId stored) {
  const tfl::Blockwise& file = *At(value).quantization()->details_as_Blockwise();
  Shape shape = b_.Fixed(b_.shape(stored));
  const Shape stated = ToShape(file.block_shape());
  const int64_t block = stated.empty() ? file.block() : stated.back();
  if (shape.empty() || block < 1)
    return b_.Fail(Invalid("a tensor of shape ", ToString(shape), " has blocks of ", block));
  if (!stated.empty() && std::count(stated.begin(), stated.end() - 1, 1) != std::ssize(stated) - 1)
    return b_.Fail(Unsupported("blocks must lie along the last axis alone, and these have shape ", ToString(stated)));
  shape.back() = CeilDiv(shape.back(), block);
  const TensorId scales = BlockParameters(value, file.scales(), shape);
  const TensorId zero_points = file.zero_points() < 0 ? b_.Constant(Array({b_.dtype(stored), shape}))
                                                      : BlockParameters(value, file.zero_points(), shape);
  const int64_t bits = TypeOf(value).value_or(ElementType()).is_narrow_integer() ? 4 : 8;
  // A zero point of a wider type may lie outside the weights' range.
  const std::optional<Array> known = b_.Value(zero_points);
  const bool fit = known && std::ranges::all_of(known->Ints(), [&](int64_t z) {
                     return z >= Lowest(b_.dtype(stored)) >> (8 - bits) && z <= Highest(b_.dtype(stored)) >> (8 - bits);
                   });
  return DequantizeBlocks(b_, {std::ssize(shape) - 1, block, bits}, stored, scales,
                          b_.Convert(zero_points, fit ? b_.dtype(stored) : DType::kFloat32));
}

}  // namespace hone
