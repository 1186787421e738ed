#include "src/model/import/onnx/functions.h"

#include <map>
#include <set>

#include "google/protobuf/unknown_field_set.h"
#include "src/base/text.h"
#include "src/model/import/session.h"

namespace hone {
namespace {

// Fields that are newer than the installed ONNX headers.
constexpr int kOverloadOfNode = 8;
constexpr int kDefaultsOfFunction = 11;
constexpr int kOverloadOfFunction = 13;

template <typename Message>
std::vector<std::string> NewerFields(const Message& message, int number) {
  std::vector<std::string> values;
  for (int i = 0; i < message.unknown_fields().field_count(); ++i) {
    const google::protobuf::UnknownField& field = message.unknown_fields().field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.push_back(field.length_delimited());
  }
  return values;
}

using Signature = std::tuple<std::string, std::string, std::string>;

Signature SignatureOf(const std::string& domain, const std::string& name, const std::vector<std::string>& overloads) {
  return {domain, name, overloads.empty() ? "" : overloads.back()};
}

class Inliner {
 public:
  explicit Inliner(const onnx::ModelProto& model)
      : bytes_left_(kGrowth * static_cast<int64_t>(model.ByteSizeLong()) + kSlack) {
    for (const onnx::FunctionProto& function : model.functions())
      functions_[SignatureOf(function.domain(), function.name(), NewerFields(function, kOverloadOfFunction))] =
          &function;
    const onnx::GraphProto& graph = model.graph();
    for (const onnx::ValueInfoProto& input : graph.input()) names_.insert(input.name());
    for (const onnx::TensorProto& tensor : graph.initializer()) names_.insert(tensor.name());
    for (const onnx::NodeProto& node : graph.node()) names_.insert(node.output().begin(), node.output().end());
  }

  absl::Status Add(const onnx::NodeProto& node, int depth) {
    HONE_RETURN_IF_ERROR(CheckNodeCount(++visited_));
    bytes_left_ -= static_cast<int64_t>(node.ByteSizeLong());
    if (bytes_left_ < 0) return Invalid("the model's functions are too large once each call is written out");
    const auto function =
        functions_.find(SignatureOf(node.domain(), node.op_type(), NewerFields(node, kOverloadOfNode)));
    if (function == functions_.end()) {
      *nodes_.Add() = node;
      return absl::OkStatus();
    }
    HONE_RETURN_IF_ERROR(CheckNesting(depth));
    return AddCall(node, *function->second, depth);
  }

  google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes() { return nodes_; }

 private:
  // These keep a small file from taking much memory.
  static constexpr int64_t kGrowth = 2;
  static constexpr int64_t kSlack = 1 << 28;

  std::string NewName(const std::string& wanted) {
    std::string name = wanted;
    while (!names_.insert(name).second) name = absl::StrCat(wanted, "_", ++renamed_);
    return name;
  }

  static absl::StatusOr<std::map<std::string, onnx::AttributeProto>> AttributesOf(const onnx::NodeProto& call,
                                                                                  const onnx::FunctionProto& function) {
    std::map<std::string, onnx::AttributeProto> attributes;
    for (const std::string& bytes : NewerFields(function, kDefaultsOfFunction)) {
      onnx::AttributeProto usual;
      if (!usual.ParseFromString(bytes)) return Invalid("function '", Printable(function.name()), "' is damaged");
      attributes[usual.name()] = usual;
    }
    for (const onnx::AttributeProto& given : call.attribute()) attributes[given.name()] = given;
    return attributes;
  }

  absl::Status AddCall(const onnx::NodeProto& call, const onnx::FunctionProto& function, int depth) {
    const std::string prefix = (call.name().empty() ? function.name() : call.name()) + "/";
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size())
      return Invalid("node '", Printable(call.name()), "' has more inputs or outputs than its function");
    HONE_ASSIGN_OR_RETURN(const auto attributes, AttributesOf(call, function));
    std::map<std::string, std::string> outer = {{"", ""}};
    for (int i = 0; i < function.input_size(); ++i)
      outer[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    for (int i = 0; i < call.output_size(); ++i) {
      if (call.output(i).empty() || outer.emplace(function.output(i), call.output(i)).second) continue;
      onnx::NodeProto& copy = *nodes_.Add();  // The output is an input, or another output.
      copy.set_op_type("Identity");
      copy.add_input(outer.at(function.output(i)));
      copy.add_output(call.output(i));
    }

    for (onnx::NodeProto node : function.node()) {
      if (!node.name().empty()) node.set_name(prefix + node.name());
      for (auto* names : {node.mutable_input(), node.mutable_output()}) {
        for (std::string& name : *names)
          name = outer.contains(name) ? outer.at(name) : outer[name] = NewName(prefix + name);
      }
      google::protobuf::RepeatedPtrField<onnx::AttributeProto> written;
      written.Swap(node.mutable_attribute());
      for (const onnx::AttributeProto& attribute : written) {
        const std::string& reference = attribute.ref_attr_name();
        if (!reference.empty() && !attributes.contains(reference)) continue;
        (*node.add_attribute() = reference.empty() ? attribute : attributes.at(reference)).set_name(attribute.name());
      }
      HONE_RETURN_IF_ERROR(Add(node, depth + 1));
    }
    return absl::OkStatus();
  }

  std::map<Signature, const onnx::FunctionProto*> functions_;
  std::set<std::string> names_;
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes_;
  int64_t bytes_left_;
  int64_t visited_ = 0;
  int64_t renamed_ = 0;
};

}  // namespace

absl::Status InlineFunctions(onnx::ModelProto& model) {
  if (model.functions().empty()) return absl::OkStatus();
  Inliner inliner(model);
  for (const onnx::NodeProto& node : model.graph().node()) HONE_RETURN_IF_ERROR(inliner.Add(node, /*depth=*/0));
  model.mutable_graph()->mutable_node()->Swap(&inliner.nodes());
  // A function's opsets must mean what the model's do, but the model need not name them all.
  for (const onnx::FunctionProto& function : model.functions())
    model.mutable_opset_import()->MergeFrom(function.opset_import());
  return absl::OkStatus();
}

}  // namespace hone
