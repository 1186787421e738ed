#include "src/import/onnx_tensor.h"

#include "absl/strings/numbers.h"
#include "onnx/onnx_pb.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/import/encodings.h"
#include "src/import/external_data.h"
#include "src/import/onnx_node.h"

namespace hone {
namespace {

using Proto = onnx::TensorProto;

// Newer than the installed ONNX headers.
constexpr int kUInt4 = 21;
constexpr int kInt4 = 22;

absl::StatusOr<std::string> ReadExternal(const Proto& tensor, const std::filesystem::path& model, int64_t length) {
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
  absl::StatusOr<std::string> bytes = ReadFileRange(file, offset, length);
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

absl::StatusOr<Array> ReadOnnxTensor(const Proto& tensor, const std::filesystem::path& model) {
  const int stored = tensor.data_type();
  const Encoding encoding = stored == Proto::FLOAT16              ? Encoding::kFloat16
                            : stored == Proto::DOUBLE             ? Encoding::kFloat64
                            : stored == kUInt4 || stored == kInt4 ? Encoding::kNibbles
                                                                  : Encoding::kPlain;
  HONE_ASSIGN_OR_RETURN(const DType dtype, OnnxDType(encoding == Encoding::kPlain ? stored
                                                     : stored == kInt4            ? Proto::INT8
                                                     : stored == kUInt4           ? Proto::UINT8
                                                                                  : Proto::FLOAT));
  const TensorType type = {dtype, Shape(tensor.dims().begin(), tensor.dims().end())};
  HONE_RETURN_IF_ERROR(CheckLimits(type));
  const int64_t needed = StoredBytes(type, encoding);

  std::string gathered;
  if (tensor.data_location() == Proto::EXTERNAL) {
    HONE_ASSIGN_OR_RETURN(gathered, ReadExternal(tensor, model, needed));
  } else if (tensor.raw_data().empty()) {
    gathered = TypedBytes(tensor, StoredBytes({dtype, {}}, encoding));
  }
  const absl::string_view bytes = gathered.empty() ? tensor.raw_data() : gathered;
  if (std::ssize(bytes) != needed) {
    return Invalid("it is truncated or damaged: ", ToString(type), " needs ", needed, " bytes, and it has ",
                   bytes.size());
  }
  return Decode(type, encoding, bytes);
}

}  // namespace hone
