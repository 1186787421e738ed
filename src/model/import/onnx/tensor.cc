#include "src/model/import/onnx/tensor.h"

#include "absl/strings/numbers.h"
#include "onnx/onnx.pb.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/model/import/onnx/external_data.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Proto = onnx::TensorProto;

// Newer than the installed ONNX headers.
constexpr int kUInt4 = 21;
constexpr int kInt4 = 22;
constexpr int kUInt2 = 25;
constexpr int kInt2 = 26;
constexpr std::array kNewerNames = {"FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ",
                                    "UINT4",        "INT4",           "FLOAT4E2M1", "FLOAT8E8M0",
                                    "UINT2",        "INT2",           "FLOAT6E2M3", "FLOAT6E3M2"};

std::string TypeName(int64_t type) {
  if (type >= 0 && type <= Proto::BFLOAT16) return Proto::DataType_Name(static_cast<Proto::DataType>(type));
  const bool is_named = type > Proto::BFLOAT16 && type <= Proto::BFLOAT16 + std::ssize(kNewerNames);
  return is_named ? kNewerNames[type - Proto::BFLOAT16 - 1] : absl::StrCat(type);
}

absl::StatusOr<std::shared_ptr<char>> ReadExternal(const Proto& tensor, const std::filesystem::path& model,
                                                   int64_t length) {
  std::filesystem::path location;
  int64_t offset = 0;
  int64_t stated_length = length;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    int64_t* number = entry.key() == "offset" ? &offset : entry.key() == "length" ? &stated_length : nullptr;
    if (number != nullptr && !absl::SimpleAtoi(entry.value(), number))
      return Invalid("its external ", entry.key(), " is no number");
  }
  HONE_ASSIGN_OR_RETURN(const std::filesystem::path file, FindExternalData(model, location));
  if (stated_length < length) return Invalid("its external data are truncated: ", stated_length, " bytes for ", length);
  absl::StatusOr<std::shared_ptr<char>> bytes = ReadFileRange(file, offset, length);
  if (bytes.ok()) return bytes;
  return Invalid(Printable(bytes.status().message()), ". Download or export the model's weights again");
}

template <typename T>
std::string BytesOf(const google::protobuf::RepeatedField<T>& values, size_t low_bytes = sizeof(T)) {
  std::string bytes;
  for (const T& value : values) bytes.append(reinterpret_cast<const char*>(&value), low_bytes);
  return bytes;
}

// The typed fields, as raw_data would have them.
std::string TypedBytes(const Proto& tensor, int64_t bytes_each) {
  switch (tensor.data_type()) {
    case Proto::FLOAT: return BytesOf(tensor.float_data());
    case Proto::DOUBLE: return BytesOf(tensor.double_data());
    case Proto::INT64: return BytesOf(tensor.int64_data());
    default: return BytesOf(tensor.int32_data(), bytes_each);
  }
}

}  // namespace

absl::StatusOr<ElementType> OnnxElementType(int64_t type) {
  using enum DType;
  static const auto& kTypes = *new std::map<int64_t, ElementType>{{Proto::FLOAT, {kFloat32}},
                                                                  {Proto::DOUBLE, {kFloat64}},
                                                                  {Proto::FLOAT16, kFloat16Type},
                                                                  {Proto::BFLOAT16, {kFloat32, ElementType::kBFloat16}},
                                                                  {Proto::UINT8, {kUInt8}},
                                                                  {Proto::INT8, {kInt8}},
                                                                  {Proto::UINT16, {kUInt16}},
                                                                  {Proto::INT16, {kInt16}},
                                                                  {Proto::INT32, {kInt32}},
                                                                  {Proto::INT64, {kInt64}},
                                                                  {Proto::BOOL, {kBool}},
                                                                  {kUInt4, {kUInt8, ElementType::kFourBits}},
                                                                  {kInt4, {kInt8, ElementType::kFourBits}},
                                                                  {kUInt2, {kUInt8, ElementType::kTwoBits}},
                                                                  {kInt2, {kInt8, ElementType::kTwoBits}}};
  if (kTypes.contains(type)) return kTypes.at(type);
  return Unsupported("element type ", TypeName(type), " is not supported");
}

absl::StatusOr<OnnxTensor> ReadOnnxTensor(const Proto& tensor, const std::filesystem::path& model) {
  HONE_ASSIGN_OR_RETURN(const ElementType element, OnnxElementType(tensor.data_type()));
  if (tensor.has_segment()) return Unsupported("tensors in segments are not supported");
  const TensorType type = {element.held, Shape(tensor.dims().begin(), tensor.dims().end())};
  HONE_RETURN_IF_ERROR(CheckLimits(type));
  const int64_t needed = StoredBytes(element, type.elements().known_value());

  if (tensor.data_location() == Proto::EXTERNAL) {
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<char> stored, ReadExternal(tensor, model, needed));
    if (element.narrowing == ElementType::kNone) return OnnxTensor{element, Array::Holding(type, stored)};
    return OnnxTensor{element, Decode(element, type.shape.known_values(), {stored.get(), static_cast<size_t>(needed)})};
  }
  const std::string gathered = tensor.raw_data().empty() ? TypedBytes(tensor, StoredBytes(element, 1)) : "";
  const absl::string_view bytes = gathered.empty() ? tensor.raw_data() : gathered;
  if (std::ssize(bytes) != needed) {
    return Invalid("it is truncated or damaged: ", element.name(), " ", ToString(type.shape), " needs ", needed,
                   " bytes, and it has ", bytes.size());
  }
  return OnnxTensor{element, Decode(element, type.shape.known_values(), bytes)};
}

// An index is one number, which counts all cells, or one for each axis.
absl::StatusOr<OnnxTensor> ReadOnnxTensor(const onnx::SparseTensorProto& tensor, const std::filesystem::path& model) {
  HONE_ASSIGN_OR_RETURN(const OnnxTensor stored, ReadOnnxTensor(tensor.values(), model));
  const TensorType type = {stored.type.held, Shape(tensor.dims().begin(), tensor.dims().end())};
  HONE_RETURN_IF_ERROR(CheckLimits(type));
  const int64_t count = stored.values.size();
  if (count == 0) return OnnxTensor{stored.type, Array(type)};
  HONE_ASSIGN_OR_RETURN(const OnnxTensor indices, ReadOnnxTensor(tensor.indices(), model));
  const Shape sizes =
      indices.values.shape().size() == 2 ? type.shape.known_values() : Shape{type.elements().known_value()};
  if (indices.values.size() != count * std::ssize(sizes))
    return Invalid("its indices do not fit its ", count, " values");

  Array dense(type);
  const int64_t width = SizeOf(type.dtype);
  for (int64_t i = 0, next = 0; i < count; ++i) {
    int64_t cell = 0;
    for (const int64_t size : sizes) {
      const int64_t index = indices.values.IntAt(next++);
      if (index < 0 || index >= size) return Invalid("its index ", index, " lies outside shape ", ToString(type.shape));
      cell = cell * size + index;
    }
    std::copy_n(stored.values.data() + i * width, width, dense.data() + cell * width);
  }
  return OnnxTensor{stored.type, dense};
}

}  // namespace hone
