// The messages are written field by field, since a second protobuf in the host's process could clash with its own.
#include "provider/graph_writer.h"

#include <algorithm>
#include <fstream>

#include "protozero/pbf_reader.hpp"
#include "protozero/pbf_writer.hpp"

namespace hone::provider {
namespace {

using protozero::pbf_writer;

// The numbers of the fields in onnx.proto, by message.
// clang-format off
namespace field {
struct Model { static constexpr int kIrVersion = 1, kGraph = 7, kOpset = 8; };
struct Opset { static constexpr int kDomain = 1, kVersion = 2; };
struct Graph { static constexpr int kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13; };
struct Node { static constexpr int kInput = 1, kOutput = 2, kName = 3, kType = 4, kAttribute = 5, kDomain = 7; };
struct Attribute { static constexpr int kName = 1, kType = 20; };
struct Tensor { static constexpr int kDims = 1, kType = 2, kName = 8, kRawData = 9, kExternal = 13, kLocation = 14; };
struct Entry { static constexpr int kKey = 1, kValue = 2; };
struct ValueInfo { static constexpr int kName = 1, kType = 2; };
struct Type { static constexpr int kTensor = 1, kSequence = 4, kElement = 1, kShape = 2; };
struct Shape { static constexpr int kDim = 1, kValue = 1, kParam = 2; };
}  // namespace field
// clang-format on

// An attribute's value is in the field whose number is one more than that of its type.
enum class AttributeType : uint8_t { kFloat = 1, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings };

constexpr size_t kLeastExternalBytes = 1024;
constexpr int kIsExternal = 1;

int SetType(pbf_writer& attribute, AttributeType type) {
  attribute.add_enum(field::Attribute::kType, static_cast<int>(type));
  return static_cast<int>(type) + 1;
}

template <typename Value>
Value ValueOf(const Ort::ConstOpAttr& attribute) {
  Value value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename Value>
std::vector<Value> ValuesOf(const Ort::ConstOpAttr& attribute) {
  std::vector<Value> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

// onnxruntime gives an error for the kinds that it has no name for, such as a sparse tensor.
OrtOpAttrType KindOf(const Ort::ConstOpAttr& attribute) {
  OrtOpAttrType kind = ORT_OP_ATTR_UNDEFINED;
  return Ort::Status(Ort::GetApi().OpAttr_GetType(attribute, &kind)).IsOK() ? kind : ORT_OP_ATTR_UNDEFINED;
}

// Empty messages count here, as a scalar's shape does, and a nested writer would drop them.
std::string ShapeMessage(const Ort::ConstTensorTypeAndShapeInfo& tensor) {
  const std::vector<int64_t> sizes = tensor.GetShape();
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  std::string shape;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    std::string dim;
    if (sizes[axis] >= 0) pbf_writer(dim).add_int64(field::Shape::kValue, sizes[axis]);
    if (sizes[axis] < 0 && *names[axis] != '\0') pbf_writer(dim).add_string(field::Shape::kParam, names[axis]);
    pbf_writer(shape).add_message(field::Shape::kDim, dim);
  }
  return shape;
}

void WriteType(pbf_writer type, const Ort::ConstTypeInfo& info) {
  if (info.GetONNXType() == ONNX_TYPE_SEQUENCE) {
    pbf_writer sequence(type, field::Type::kSequence);
    WriteType({sequence, field::Type::kElement}, info.GetSequenceTypeInfo().GetSequenceElementType().GetConst());
  } else if (info.GetONNXType() == ONNX_TYPE_TENSOR) {
    const Ort::ConstTensorTypeAndShapeInfo facts = info.GetTensorTypeAndShapeInfo();
    pbf_writer tensor(type, field::Type::kTensor);
    tensor.add_int32(field::Type::kElement, facts.GetElementType());
    if (Ort::GetApi().TensorTypeAndShape_HasShape(facts)) tensor.add_message(field::Type::kShape, ShapeMessage(facts));
  }
}

void WriteValueInfo(pbf_writer message, const Ort::ConstValueInfo& value) {
  message.add_string(field::ValueInfo::kName, value.GetName());
  // A value whose type is not known gives an error here.
  const OrtTypeInfo* type = nullptr;
  const Ort::Status status(Ort::GetApi().GetValueInfoTypeInfo(value, &type));
  if (status.IsOK() && type != nullptr) WriteType({message, field::ValueInfo::kType}, Ort::ConstTypeInfo(type));
}

// An optional input or output that is absent has no name.
std::string NameOf(const Ort::ConstValueInfo& value) { return value ? value.GetName() : ""; }

class GraphWriter {
 public:
  explicit GraphWriter(const std::filesystem::path& weights) {
    weights_.exceptions(std::ios::failbit | std::ios::badbit);
    weights_.open(weights, std::ios::binary);
  }

  void WriteGraph(pbf_writer message, const Ort::ConstGraph& graph, bool is_main) {
    message.add_string(field::Graph::kName, "graph");
    for (const Ort::ConstNode& node : graph.GetNodes()) {
      WriteNode({message, field::Graph::kNode}, node);
      for (const Ort::ConstValueInfo& value : node.GetOutputs()) {
        if (is_main && value && !value.IsGraphOutput()) WriteValueInfo({message, field::Graph::kValueInfo}, value);
      }
    }
    // An initializer that a run may replace is an input like any other.
    for (const Ort::ConstValueInfo& value : graph.GetInputs()) {
      if (!value.IsConstantInitializer()) WriteValueInfo({message, field::Graph::kInput}, value);
    }
    for (const Ort::ConstValueInfo& value : graph.GetOutputs()) WriteValueInfo({message, field::Graph::kOutput}, value);
    for (const Ort::ConstValueInfo& value : graph.GetInitializers()) {
      if (!value.IsConstantInitializer() || value.IsFromOuterScope()) continue;
      Ort::ConstValue tensor{nullptr};
      Ort::ThrowOnError(value.GetInitializer(tensor));
      WriteTensor({message, field::Graph::kInitializer}, value.GetName(), tensor, /*may_be_external=*/is_main);
    }
  }

  void WriteWithConstants(pbf_writer message, protozero::pbf_reader graph, const Constants& constants) {
    while (graph.next()) {  // All of a graph's fields are messages or text.
      const protozero::pbf_tag_type number = graph.tag();
      const protozero::data_view contents = graph.get_view();
      if (number != field::Graph::kInitializer) message.add_bytes(number, contents);
    }
    for (const auto& [name, tensor] : constants)
      WriteTensor({message, field::Graph::kInitializer}, name, tensor, /*may_be_external=*/true);
  }

  void Close() { weights_.close(); }

 private:
  void WriteTensor(pbf_writer message, const std::string& name, const Ort::ConstValue& tensor, bool may_be_external) {
    const Ort::TensorTypeAndShapeInfo facts = tensor.GetTensorTypeAndShapeInfo();
    for (const int64_t size : facts.GetShape()) message.add_int64(field::Tensor::kDims, size);
    message.add_int32(field::Tensor::kType, facts.GetElementType());
    message.add_string(field::Tensor::kName, name);
    if (facts.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return;  // hone runs no node that reads one.
    const auto* bytes = static_cast<const char*>(tensor.GetTensorRawData());
    const size_t size = tensor.GetTensorSizeInBytes();
    if (!may_be_external || size < kLeastExternalBytes) return message.add_bytes(field::Tensor::kRawData, bytes, size);

    message.add_enum(field::Tensor::kLocation, kIsExternal);
    for (const auto& [key, value] : {std::pair<const char*, std::string>("location", kWeightsFile),
                                     {"offset", std::to_string(weights_.tellp())},
                                     {"length", std::to_string(size)}}) {
      pbf_writer entry(message, field::Tensor::kExternal);
      entry.add_string(field::Entry::kKey, key);
      entry.add_string(field::Entry::kValue, value);
    }
    weights_.write(bytes, static_cast<std::streamsize>(size));
  }

  void WriteAttribute(pbf_writer message, const Ort::ConstOpAttr& attribute) {
    using enum AttributeType;
    message.add_string(field::Attribute::kName, attribute.GetName());
    switch (KindOf(attribute)) {
      case ORT_OP_ATTR_FLOAT: return message.add_float(SetType(message, kFloat), ValueOf<float>(attribute));
      case ORT_OP_ATTR_INT: return message.add_int64(SetType(message, kInt), ValueOf<int64_t>(attribute));
      case ORT_OP_ATTR_STRING: return message.add_bytes(SetType(message, kString), ValueOf<std::string>(attribute));
      case ORT_OP_ATTR_FLOATS: {
        const std::vector<float> values = ValuesOf<float>(attribute);
        return message.add_packed_float(SetType(message, kFloats), values.begin(), values.end());
      }
      case ORT_OP_ATTR_INTS: {
        const std::vector<int64_t> values = ValuesOf<int64_t>(attribute);
        return message.add_packed_int64(SetType(message, kInts), values.begin(), values.end());
      }
      case ORT_OP_ATTR_STRINGS: {
        const int number = SetType(message, kStrings);
        for (const std::string& value : ValuesOf<std::string>(attribute)) message.add_bytes(number, value);
        return;
      }
      case ORT_OP_ATTR_TENSOR: {
        Ort::Value tensor{nullptr};
        Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
        return WriteTensor({message, static_cast<protozero::pbf_tag_type>(SetType(message, kTensor))}, "",
                           tensor.GetConst(), /*may_be_external=*/false);
      }
      default: return;  // No operator that hone runs has one.
    }
  }

  void WriteNode(pbf_writer message, const Ort::ConstNode& node) {
    for (const Ort::ConstValueInfo& value : node.GetInputs()) message.add_string(field::Node::kInput, NameOf(value));
    for (const Ort::ConstValueInfo& value : node.GetOutputs()) message.add_string(field::Node::kOutput, NameOf(value));
    message.add_string(field::Node::kName, node.GetName());
    message.add_string(field::Node::kType, node.GetOperatorType());
    message.add_string(field::Node::kDomain, node.GetDomain());
    // They come in the order of a hash table, and equal graphs must give equal files for the cache to serve.
    std::vector<Ort::ConstOpAttr> attributes = node.GetAttributes();
    std::ranges::sort(attributes, {}, [](const Ort::ConstOpAttr& attribute) { return attribute.GetName(); });
    for (const Ort::ConstOpAttr& attribute : attributes) {
      if (KindOf(attribute) != ORT_OP_ATTR_GRAPH) WriteAttribute({message, field::Node::kAttribute}, attribute);
    }
    std::vector<Ort::AttrNameSubgraph> bodies = node.GetSubgraphs();
    std::ranges::sort(bodies, {}, &Ort::AttrNameSubgraph::attr_name);
    for (const auto& [name, body] : bodies) {
      pbf_writer attribute(message, field::Node::kAttribute);
      attribute.add_string(field::Attribute::kName, name);
      const protozero::pbf_tag_type number = SetType(attribute, AttributeType::kGraph);
      WriteGraph({attribute, number}, body, /*is_main=*/false);
    }
  }

  std::ofstream weights_;
};

template <typename Fill>
void WriteModel(const std::filesystem::path& folder, Fill fill) try {
  std::string bytes;
  pbf_writer model(bytes);
  GraphWriter writer(folder / kWeightsFile);
  fill(model, writer);
  writer.Close();
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(folder / kModelFile, std::ios::binary);
  file << bytes;
  file.close();
} catch (const std::ios::failure&) {
  throw std::system_error(errno, std::generic_category(), "cannot write the model to '" + folder.string() + "'");
}

}  // namespace

void WriteGraph(const Ort::ConstGraph& graph, const std::filesystem::path& folder) {
  WriteModel(folder, [&](pbf_writer& model, GraphWriter& writer) {
    model.add_int64(field::Model::kIrVersion, graph.GetOnnxIRVersion());
    writer.WriteGraph({model, field::Model::kGraph}, graph, /*is_main=*/true);
    std::vector<Ort::OperatorSet> opsets = graph.GetOperatorSets();
    std::ranges::sort(opsets, {}, &Ort::OperatorSet::domain);
    for (const auto& [domain, version] : opsets) {
      pbf_writer opset(model, field::Model::kOpset);
      opset.add_string(field::Opset::kDomain, domain);
      opset.add_int64(field::Opset::kVersion, version);
    }
  });
}

void WriteWithConstants(const std::string& old_model, const Constants& constants, const std::filesystem::path& folder) {
  WriteModel(folder, [&](pbf_writer& model, GraphWriter& writer) {
    for (protozero::pbf_reader old(old_model); old.next();) {
      switch (old.tag()) {
        case field::Model::kIrVersion: model.add_int64(field::Model::kIrVersion, old.get_int64()); break;
        case field::Model::kOpset: model.add_message(field::Model::kOpset, old.get_view()); break;
        case field::Model::kGraph:
          writer.WriteWithConstants({model, field::Model::kGraph}, old.get_message(), constants);
          break;
        default: old.skip();
      }
    }
  });
}

}  // namespace hone::provider
