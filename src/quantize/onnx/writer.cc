#include "src/quantize/onnx/writer.h"

#include <algorithm>
#include <set>

#include "onnx/onnx_pb.h"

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

  // Of the Scan that has been begun.
  onnx::GraphProto body;
  std::set<std::string> tensors_in_body;
  std::vector<std::string> scan_operands;
  int64_t sequences = 0;

  onnx::NodeProto& AddNode(const std::string& name, const std::string& type, bool is_in_body = false) {
    onnx::NodeProto& node = *(is_in_body ? body : *model.mutable_graph()).add_node();
    node.set_name(nodes.Take(name));
    node.set_op_type(type);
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
  const bool is_in_body =
      std::ranges::any_of(inputs, [&](const std::string& input) { return file_->tensors_in_body.contains(input); });
  onnx::NodeProto& node =
      file_->AddNode(leads && file_->nodes.IsFree(origin_) ? origin_ : origin_ + "/" + type, type, is_in_body);
  file_->sources[node.name()] = source_;
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    std::visit([&](const auto& held) { Fill(attribute, held); }, value);
  }
  while (node.output_size() < outputs) node.add_output(file_->tensors.Take(node.name() + "/result"));
  if (is_in_body) file_->tensors_in_body.insert(node.output().begin(), node.output().end());
  return {node.output().begin(), node.output().end()};
}

std::vector<std::string> OnnxWriter::BeginScan(const std::vector<std::string>& operands, int64_t sequences,
                                               const std::vector<TensorType>& types) {
  HONE_CHECK(file_->scan_operands.empty());
  file_->scan_operands = operands;
  file_->sequences = sequences;
  std::vector<std::string> names;
  for (const TensorType& type : types)
    Describe(*file_->body.add_input(), names.emplace_back(file_->tensors.Take(origin_ + "/turn")), type);
  file_->tensors_in_body.insert(names.begin(), names.end());
  return names;
}

std::vector<std::string> OnnxWriter::EndScan(const std::vector<std::string>& results,
                                             const std::vector<TensorType>& types) {
  HONE_CHECK(!file_->scan_operands.empty());
  // Each output of a body needs a name of its own, which is made inside it.
  for (size_t i = 0; i < results.size(); ++i) {
    onnx::NodeProto& copy = file_->AddNode(origin_ + "/Identity", "Identity", /*is_in_body=*/true);
    copy.add_input(results[i]);
    copy.add_output(file_->tensors.Take(copy.name() + "/result"));
    Describe(*file_->body.add_output(), copy.output(0), types[i]);
  }
  file_->tensors_in_body.clear();
  std::vector<std::string> names =
      AddWithOutputs("Scan", std::exchange(file_->scan_operands, {}), {{"num_scan_inputs", file_->sequences}},
                     static_cast<int>(results.size()));
  onnx::AttributeProto& body = *file_->model.mutable_graph()->mutable_node()->rbegin()->add_attribute();
  body.set_name("body");
  body.set_type(onnx::AttributeProto::GRAPH);
  file_->body.set_name("turn");
  body.mutable_g()->Swap(&file_->body);
  return names;
}

std::string OnnxWriter::Constant(const Array& value) {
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
  std::string name = Constant(value);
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
