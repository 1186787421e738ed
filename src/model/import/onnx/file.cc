#include "src/model/import/onnx/file.h"

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "src/model/import/session.h"

namespace hone {
namespace {

// Visits each message in the field `number`, as far as the bytes make sense and `visit` gives true.
template <typename Visit>
void ForEachMessage(absl::string_view bytes, int number, Visit visit) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  while (const uint32_t tag = stream.ReadTag()) {
    int length = 0;
    if (tag != Wire::MakeTag(number, Wire::WIRETYPE_LENGTH_DELIMITED)) {
      if (!Wire::SkipField(&stream, tag)) return;
    } else if (!stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length) ||
               !visit(bytes.substr(stream.CurrentPosition() - length, length))) {
      return;
    }
  }
}

// Stops counting beyond the limit.
int64_t CountNodes(absl::string_view model) {
  int64_t nodes = 0;
  ForEachMessage(model, onnx::ModelProto::kGraphFieldNumber, [&](absl::string_view graph) {
    ForEachMessage(graph, onnx::GraphProto::kNodeFieldNumber, [&](absl::string_view) { return ++nodes <= kMaxNodes; });
    return nodes <= kMaxNodes;
  });
  return nodes;
}

}  // namespace

absl::Status ParseOnnxFile(const std::string& bytes, onnx::ModelProto& model) {
  HONE_RETURN_IF_ERROR(CheckNodeCount(CountNodes(bytes)));
  // Each body takes three levels. There are enough for a file well past hone's own limit to be told of that.
  constexpr int kMostLevels = 1000;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kMostLevels);
  // Writers put the opsets after the graph, so a file that lacks them was cut between two fields.
  if (model.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage() && model.has_graph() &&
      (model.ir_version() < 3 || !model.opset_import().empty()))
    return absl::OkStatus();
  if (model.has_ir_version())
    return Invalid("this ONNX file is truncated or damaged. Download or export the model again");
  return Invalid(
      "this is neither a TFLite nor an ONNX model, or it is truncated. Convert the model to one of those formats");
}

bool IsOnnxFile(const std::string& bytes) {
  onnx::ModelProto model;
  return ParseOnnxFile(bytes, model).ok();
}

}  // namespace hone
