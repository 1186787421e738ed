// ONNX files, through to their tasks.
#include "onnx/onnx.pb.h"
#include "tests/fuzz/fuzzing.h"

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  onnx::ModelProto model;
  return hone::fuzz::MutateMessage(model, data, size, max_size, seed);
}

// One model's operator meets the other's tensors.
extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second,
                                            size_t second_size, uint8_t* out, size_t max_size, unsigned seed) {
  onnx::ModelProto model;
  onnx::ModelProto donor;
  const google::protobuf::LogSilencer quiet;
  if (!model.ParseFromArray(first, static_cast<int>(first_size)) || model.graph().node().empty() ||
      !donor.ParseFromArray(second, static_cast<int>(second_size)) || donor.graph().node().empty())
    return 0;
  onnx::NodeProto& node = *model.mutable_graph()->mutable_node(static_cast<int>(seed % model.graph().node_size()));
  const onnx::NodeProto& other = donor.graph().node(static_cast<int>(seed / 64 % donor.graph().node_size()));
  node.set_op_type(other.op_type());
  node.set_domain(other.domain());
  *node.mutable_attribute() = other.attribute();
  return model.SerializeToArray(out, static_cast<int>(max_size)) ? model.ByteSizeLong() : 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const google::protobuf::LogSilencer quiet;
  hone::fuzz::TryModel(hone::fuzz::Bytes(data, size));
  return 0;
}
