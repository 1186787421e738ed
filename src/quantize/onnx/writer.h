// Builds an ONNX file node by node. ONNX's own headers stay behind this one.
#pragma once

#include <map>
#include <memory>
#include <variant>

#include "src/model/graph/array.h"

namespace hone::quantize {

// Its TensorProto.DataType.
int64_t OnnxTypeCode(DType dtype);

struct OnnxFile {
  std::string bytes;
  std::map<std::string, int> sources;  // For each node, by its name: the number that its origin was given.
};

// Tensors go by name.
class OnnxWriter {
 public:
  using Attributes = std::map<std::string, std::variant<int64_t, float, Shape, std::string>>;

  // Old enough for most runtimes, and new enough for scales by channel and HardSwish.
  static constexpr int64_t kUsualOpset = 17;
  // The first with 4-bit and 16-bit quantization, and with blocks.
  static constexpr int64_t kNarrowOpset = 21;

  explicit OnnxWriter(int64_t opset);
  OnnxWriter(const OnnxWriter&) = delete;
  OnnxWriter& operator=(const OnnxWriter&) = delete;
  ~OnnxWriter();

  int64_t opset() const { return opset_; }

  // Ports keep their names where those are free, so they are all named first.
  std::string NamePort(const std::string& wanted);
  void AddInput(const std::string& port, const TensorType& type);
  void AddOutput(const std::string& port, const TensorType& type, const std::string& tensor);

  // The user's node that new nodes stand for. Its name goes to the first with `leads` set, and the others derive
  // theirs.
  void set_origin(std::string name, int source) {
    origin_ = std::move(name);
    source_ = source;
  }
  // A type that is not ONNX's own starts with its domain.
  std::string Add(const std::string& type, const std::vector<std::string>& inputs, const Attributes& attributes = {},
                  bool leads = true) {
    return AddWithOutputs(type, inputs, attributes, 1, leads).front();
  }
  std::vector<std::string> AddWithOutputs(const std::string& type, const std::vector<std::string>& inputs,
                                          const Attributes& attributes, int outputs, bool leads = true);
  // Equal weights are written once, as those of two branches are.
  std::string Constant(const Array& value);
  // REQUIRES: the values are int8 from -8 to 7.
  std::string FourBitConstant(const Array& value);
  std::string Ints(const Shape& values) {
    return Constant(Array::FromInts(DType::kInt64, {std::ssize(values)}, values));
  }
  std::string Cast(const std::string& x, DType dtype);

  // Until EndBody, nodes go into a graph of their own. Gives the names of its inputs.
  std::vector<std::string> BeginBody(const std::vector<TensorType>& inputs);
  void EndBody(const std::vector<std::string>& results, const std::vector<TensorType>& types);
  // The bodies that have ended last become these attributes of the node that was added last.
  void AttachBodies(const std::vector<const char*>& attributes);

  absl::StatusOr<OnnxFile> Finish() const;

 private:
  std::string NewConstant(const Array& value);

  struct File;
  std::unique_ptr<File> file_;
  int64_t opset_;
  std::string origin_;
  int source_ = 0;
};

}  // namespace hone::quantize
