#include "src/import/onnx_tensor.h"

#include <set>

#include "absl/strings/numbers.h"
#include "onnx/onnx_pb.h"
#include "src/base/arithmetic.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/import/import.h"
#include "src/import/onnx_node.h"

namespace hone {
namespace {

using Proto = onnx::TensorProto;

// Newer than the installed ONNX headers.
constexpr int kUInt4 = 21;
constexpr int kInt4 = 22;

absl::StatusOr<std::string> ReadExternal(const Proto& tensor, const std::filesystem::path& folder, int64_t length) {
  std::filesystem::path location;
  int64_t offset = 0;
  int64_t stated_length = length;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = std::filesystem::path(entry.value()).lexically_normal();
    int64_t* number = entry.key() == "offset" ? &offset : entry.key() == "length" ? &stated_length : nullptr;
    if (number != nullptr && !absl::SimpleAtoi(entry.value(), number))
      return Invalid("its external ", entry.key(), " is no number");
  }
  if (!StaysInFolder(location)) {
    return Invalid("its external data, '", Printable(location.string()), "', must be a file in the model's folder");
  }
  if (stated_length < length) return Invalid("its external data are truncated: ", stated_length, " bytes for ", length);
  absl::StatusOr<std::string> bytes = ReadFileRange(folder / location, offset, length);
  if (bytes.ok()) return bytes;
  return Invalid(Printable(bytes.status().message()),
                 ". The model keeps its weights there; put that file beside the model");
}

template <typename T>
std::string BytesOf(const google::protobuf::RepeatedField<T>& values, size_t low_bytes = sizeof(T)) {
  std::string bytes;
  for (const T& value : values) bytes.append(reinterpret_cast<const char*>(&value), low_bytes);
  return bytes;
}

// The typed fields, as raw_data would have them.
std::string TypedBytes(const Proto& tensor, int64_t bits) {
  switch (tensor.data_type()) {
    case Proto::FLOAT: return BytesOf(tensor.float_data());
    case Proto::DOUBLE: return BytesOf(tensor.double_data());
    case Proto::INT64: return BytesOf(tensor.int64_data());
    default: return BytesOf(tensor.int32_data(), CeilDiv(bits, 8));
  }
}

}  // namespace

bool StaysInFolder(const std::filesystem::path& path) {
  const std::filesystem::path normal = path.lexically_normal();
  return !normal.empty() && !normal.is_absolute() && *normal.begin() != ".." &&
         path.native().find('\0') == std::string::npos;
}

std::vector<std::filesystem::path> ExternalDataFiles(const std::string& bytes) {
  onnx::ModelProto model;
  const google::protobuf::LogSilencer quiet;
  if (!model.ParseFromString(bytes)) return {};
  std::set<std::filesystem::path> files;
  const auto add = [&](const Proto& tensor) {
    for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location" && StaysInFolder(entry.value()))
        files.insert(std::filesystem::path(entry.value()).lexically_normal());
    }
  };
  for (const Proto& tensor : model.graph().initializer()) add(tensor);
  for (const onnx::NodeProto& node : model.graph().node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) add(attribute.t());
  }
  return {files.begin(), files.end()};
}

absl::StatusOr<DType> OnnxDType(int64_t type) {
  switch (type) {
    case Proto::FLOAT: return DType::kFloat32;
    case Proto::UINT8: return DType::kUInt8;
    case Proto::INT8: return DType::kInt8;
    case Proto::UINT16: return DType::kUInt16;
    case Proto::INT16: return DType::kInt16;
    case Proto::INT32: return DType::kInt32;
    case Proto::INT64: return DType::kInt64;
    case Proto::BOOL: return DType::kBool;
    default: break;
  }
  const bool named = type >= 0 && type <= Proto::DataType_MAX;
  return Unsupported("element type ",
                     named ? Proto::DataType_Name(static_cast<Proto::DataType>(type)) : absl::StrCat(type),
                     " is not supported");
}

absl::StatusOr<Array> ReadOnnxTensor(const Proto& tensor, const std::filesystem::path& folder) {
  const int stored = tensor.data_type();
  const bool other_float = stored == Proto::FLOAT16 || stored == Proto::DOUBLE;
  const bool nibbles = stored == kUInt4 || stored == kInt4;
  HONE_ASSIGN_OR_RETURN(const DType dtype, OnnxDType(other_float       ? Proto::FLOAT
                                                     : !nibbles        ? stored
                                                     : stored == kInt4 ? Proto::INT8
                                                                       : Proto::UINT8));
  const TensorType type = {dtype, Shape(tensor.dims().begin(), tensor.dims().end())};
  HONE_RETURN_IF_ERROR(CheckLimits(type));
  const int64_t bits = nibbles ? 4 : stored == Proto::FLOAT16 ? 16 : stored == Proto::DOUBLE ? 64 : 8 * SizeOf(dtype);
  const int64_t needed = CeilDiv(type.elements() * bits, 8);

  std::string gathered;
  if (tensor.data_location() == Proto::EXTERNAL) {
    HONE_ASSIGN_OR_RETURN(gathered, ReadExternal(tensor, folder, needed));
  } else if (tensor.raw_data().empty()) {
    gathered = TypedBytes(tensor, bits);
  }
  const absl::string_view bytes = gathered.empty() ? tensor.raw_data() : gathered;
  if (std::ssize(bytes) != needed) {
    return Invalid("it is truncated or damaged: ", ToString(type), " needs ", needed, " bytes, and it has ",
                   bytes.size());
  }
  if (nibbles) return WidenInt4(type, bytes);
  if (stored == Proto::FLOAT16) return WidenFloat16(type.shape, bytes);
  return stored == Proto::DOUBLE ? NarrowFloat64(type.shape, bytes) : Array::FromBytes(type, bytes);
}

}  // namespace hone
