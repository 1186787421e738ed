#include "src/quantize/samples/array_stream.h"

namespace hone::quantize {

absl::Status ArrayStream::ReadHeader() {
  HONE_ASSIGN_OR_RETURN(unread_, source_.read(kMaxNpyHeaderBytes));
  HONE_ASSIGN_OR_RETURN(const NpyHeader header, ParseNpyHeader(unread_));
  const std::optional<DType> stored = NpyType(header);
  if (!stored) return Invalid("it holds ", header.type_name, "; convert the array with astype(numpy.float32)");
  if (header.fortran_order) return Invalid("it is in Fortran order; save numpy.ascontiguousarray of it");
  double elements = 1;
  for (const int64_t size : header.shape)
    elements *= size < 0 ? INFINITY : static_cast<double>(std::max<int64_t>(size, 1));
  if (elements > 0x1p60 || std::ssize(header.shape) > kMaxRank) return Invalid("its header is damaged");
  unread_.erase(0, header.bytes);
  header_ = header;
  stored_ = *stored;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ArrayStream>> ArrayStream::OpenAll(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(const std::vector<ArraySource> sources, OpenArrayFile(path));
  std::vector<ArrayStream> streams(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    streams[i].source_ = sources[i];
    const absl::Status header = streams[i].ReadHeader();
    if (sources[i].name.empty()) HONE_RETURN_IF_ERROR(header);
    streams[i].usable_ = WithContext(header, "array '" + sources[i].name + "'");
  }
  return streams;
}

absl::StatusOr<Array> ArrayStream::Read(int64_t count) {
  HONE_RETURN_IF_ERROR(usable_);
  const TensorType type = {stored_, {count}};
  const int64_t bytes = count * SizeOf(stored_);
  if (std::ssize(unread_) < bytes) {
    HONE_ASSIGN_OR_RETURN(const std::string more, source_.read(bytes - std::ssize(unread_)));
    unread_ += more;
    if (std::ssize(unread_) < bytes) return Invalid("the file is truncated");
  }
  Array values = Array::FromBytes(type, absl::string_view(unread_).substr(0, bytes));
  unread_.erase(0, bytes);
  if (header_.big_endian) SwapByteOrder(values);
  if (stored_ != DType::kFloat16 && stored_ != DType::kFloat64) return values;
  return Array::FromFloats({count}, values.Floats());
}

}  // namespace hone::quantize
