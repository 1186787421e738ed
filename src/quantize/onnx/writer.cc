#include "src/quantize/onnx/writer.h"

#include <algorithm>
#include <set>

#include "onnx/onnx.pb.h"

namespace hone::quantize {
namespace {

int TypeCode(DType dtype) {
  using Proto = onnx::TensorProto;
  static constexpr std::array kCodes = {Proto::FLOAT, Proto::INT8,  Proto::UINT8, Proto::INT16,   Proto::UINT16,
                                        Proto::INT32, Proto::INT64, Proto::BOOL,  Proto::FLOAT16, Proto::DOUBLE};
  static_assert(kCodes.size() == kDTypes);
  return kCodes[static_cast<int>(dtype)];
}

void Describe(onnx::ValueInfoProto& info, const std::string& name, const TensorType& type) {
  info.set_name(name);
  onnx::TypeProto::Tensor& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(TypeCode(type.dtype));
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const Size& size : type.shape)
    size.known() ? shape.add_dim()->set_dim_value(size.known_value()) : shape.add_dim()->set_dim_param(ToString(size));
}

// An open size has no name there. Runtimes take two tensors with the same names for equal in size, in any turns.
void DescribeInBody(onnx::ValueInfoProto& info, const std::string& name, const TensorType& type) {
  Describe(info, name, type);
  for (auto& axis : *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
    if (axis.has_dim_param()) axis.clear_dim_param();
  }
}

void Fill(onnx::AttributeProto& attribute, float value) {
  attribute.set_type(onnx::AttributeProto::FLOAT);
  attribute.set_f(value);
}

void Fill(onnx::AttributeProto& attribute, int64_t value) {
  attribute.set_type(onnx::AttributeProto::INT);
  attribute.set_i(value);
}
void Fill(onnx::AttributeProto& attribute, const Shape& values) {
  attribute.set_type(onnx::AttributeProto::INTS);
  attribute.mutable_ints()->Add(values.begin(), values.end());
}
void Fill(onnx::AttributeProto& attribute, const std::string& text) {
  attribute.set_type(onnx::AttributeProto::STRING);
  attribute.set_s(text);
}

class Names {
 public:
  std::string Take(const std::string& wanted) {
    std::string name = wanted;
    while (name.empty() || !taken_.insert(name).second) name = absl::StrCat(wanted, "_", ++repeats_[wanted]);
    return name;
  }
  bool IsFree(const std::string& name) const { return !taken_.contains(name); }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int64_t> repeats_;
};

}  // namespace

int64_t OnnxTypeCode(DType dtype) { return TypeCode(dtype); }

struct OnnxWriter::File {
  onnx::ModelProto model;
  Names tensors;
  Names nodes;
  std::map<std::string, int> sources;

  std::vector<onnx::GraphProto> open_bodies;
  std::vector<onnx::GraphProto> ended_bodies;
  std::multimap<size_t, int> weights_by_hash;  // Places among the initializers.

  onnx::GraphProto& current() { return open_bodies.empty() ? *model.mutable_graph() : open_bodies.back(); }

  onnx::NodeProto& AddNode(const std::string& name, const std::string& type) {
    onnx::NodeProto& node = *current().add_node();
    node.set_name(nodes.Take(name));
    const size_t dot = type.rfind('.');
    node.set_op_type(type.substr(dot + 1));
    if (dot == std::string::npos) return node;
    node.set_domain(type.substr(0, dot));
    if (std::ranges::count(model.opset_import(), node.domain(), &onnx::OperatorSetIdProto::domain) == 0) {
      onnx::OperatorSetIdProto& opset = *model.add_opset_import();
      opset.set_domain(node.domain());
      opset.set_version(1);
    }
    return node;
  }
};

OnnxWriter::OnnxWriter(int64_t opset) : file_(std::make_unique<File>()), opset_(opset) {
  file_->model.set_ir_version(opset == kUsualOpset ? 8 : 10);  // The one that came with it.
  file_->model.set_producer_name("hone");
  file_->model.add_opset_import()->set_version(opset);
  file_->model.mutable_graph()->set_name("quantized");
}

OnnxWriter::~OnnxWriter() = default;

std::string OnnxWriter::NamePort(const std::string& wanted) { return file_->tensors.Take(wanted); }

void OnnxWriter::AddInput(const std::string& port, const TensorType& type) {
  Describe(*file_->model.mutable_graph()->add_input(), port, type);
}

void OnnxWriter::AddOutput(const std::string& port, const TensorType& type, const std::string& tensor) {
  onnx::NodeProto& node = file_->AddNode(port + "/Identity", "Identity");
  node.add_input(tensor);
  node.add_output(port);
  Describe(*file_->model.mutable_graph()->add_output(), port, type);
}

std::vector<std::string> OnnxWriter::AddWithOutputs(const std::string& type, const std::vector<std::string>& inputs,
                                                    const Attributes& attributes, int outputs, bool leads) {
  onnx::NodeProto& node = file_->AddNode(leads && file_->nodes.IsFree(origin_) ? origin_ : origin_ + "/" + type, type);
  file_->sources[node.name()] = source_;
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    std::visit([&](const auto& held) { Fill(attribute, held); }, value);
  }
  while (node.output_size() < outputs) node.add_output(file_->tensors.Take(node.name() + "/result"));
  return {node.output().begin(), node.output().end()};
}

std::vector<std::string> OnnxWriter::BeginBody(const std::vector<TensorType>& inputs) {
  onnx::GraphProto& body = file_->open_bodies.emplace_back();
  body.set_name(file_->nodes.Take(origin_ + "/body"));
  std::vector<std::string> names;
  for (const TensorType& type : inputs)
    DescribeInBody(*body.add_input(), names.emplace_back(file_->tensors.Take(origin_ + "/turn")), type);
  return names;
}

void OnnxWriter::EndBody(const std::vector<std::string>& results, const std::vector<TensorType>& types) {
  HONE_CHECK(!file_->open_bodies.empty());
  // Each output of a body needs a name of its own, which is made inside it.
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string copy = Add("Identity", {results[i]}, {}, /*leads=*/false);
    DescribeInBody(*file_->current().add_output(), copy, types[i]);
  }
  file_->ended_bodies.push_back(std::move(file_->open_bodies.back()));
  file_->open_bodies.pop_back();
}

void OnnxWriter::AttachBodies(const std::vector<const char*>& attributes) {
  HONE_CHECK(file_->ended_bodies.size() >= attributes.size());
  for (auto name = attributes.rbegin(); name != attributes.rend(); ++name) {
    onnx::AttributeProto& attribute = *file_->current().mutable_node()->rbegin()->add_attribute();
    attribute.set_name(*name);
    attribute.set_type(onnx::AttributeProto::GRAPH);
    attribute.mutable_g()->Swap(&file_->ended_bodies.back());
    file_->ended_bodies.pop_back();
  }
}

std::string OnnxWriter::Constant(const Array& value) {
  constexpr size_t kFewestBytesOfWeights = 1024;
  if (value.bytes().size() < kFewestBytesOfWeights) return NewConstant(value);
  const size_t hash = std::hash<std::string_view>()({value.data(), value.bytes().size()});
  for (auto [entry, end] = file_->weights_by_hash.equal_range(hash); entry != end; ++entry) {
    const onnx::TensorProto& known = file_->model.graph().initializer(entry->second);
    if (known.data_type() == TypeCode(value.dtype()) && std::ranges::equal(known.dims(), value.shape()) &&
        known.raw_data() == value.bytes())
      return known.name();
  }
  file_->weights_by_hash.emplace(hash, file_->model.graph().initializer_size());
  return NewConstant(value);
}

std::string OnnxWriter::NewConstant(const Array& value) {
  onnx::TensorProto& tensor = *file_->model.mutable_graph()->add_initializer();
  tensor.set_name(file_->tensors.Take(origin_ + "/constant"));
  tensor.set_data_type(TypeCode(value.dtype()));
  tensor.mutable_dims()->Add(value.shape().begin(), value.shape().end());
  tensor.set_raw_data(value.data(), value.bytes().size());
  return tensor.name();
}

std::string OnnxWriter::FourBitConstant(const Array& value) {
  constexpr int kInt4 = 22;  // Newer than the installed ONNX headers.
  std::string packed((value.size() + 1) / 2, 0);
  for (int64_t i = 0; i < value.size(); ++i)
    packed[i / 2] = static_cast<char>(packed[i / 2] | (value.IntAt(i) & 15) << (i % 2 * 4));
  std::string name = NewConstant(value);
  onnx::TensorProto& tensor = *file_->model.mutable_graph()->mutable_initializer()->rbegin();
  tensor.set_data_type(kInt4);
  tensor.set_raw_data(packed);
  return name;
}

std::string OnnxWriter::Cast(const std::string& x, DType dtype) {
  return Add("Cast", {x}, {{"to", OnnxTypeCode(dtype)}});
}

absl::StatusOr<OnnxFile> OnnxWriter::Finish() const {
  if (file_->model.ByteSizeLong() > INT32_MAX)
    return Unsupported("the quantized model is larger than the 2 GiB that one ONNX file holds");
  return OnnxFile{file_->model.SerializeAsString(), file_->sources};
}

}  // namespace hone::quantize
