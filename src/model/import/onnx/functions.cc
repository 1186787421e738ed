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
      values.emplace_back(field.length_delimited());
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
    TakeNames(model.graph());
  }

  absl::Status InlineInto(onnx::GraphProto& graph, int depth) {
    Nodes nodes;
    for (onnx::NodeProto& node : *graph.mutable_node()) HONE_RETURN_IF_ERROR(Add(std::move(node), depth, nodes));
    graph.mutable_node()->Swap(&nodes);
    return absl::OkStatus();
  }

 private:
  using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
  using Attributes = std::map<std::string, onnx::AttributeProto>;

  // What one call makes of its function's names and references.
  struct Binding {
    std::string prefix;
    Attributes attributes;
    std::map<std::string, std::string> names = {{"", ""}};
  };

  void TakeNames(const onnx::GraphProto& graph) {
    for (const onnx::ValueInfoProto& input : graph.input()) names_.insert(input.name());
    for (const onnx::TensorProto& tensor : graph.initializer()) names_.insert(tensor.name());
    for (const onnx::NodeProto& node : graph.node()) {
      names_.insert(node.output().begin(), node.output().end());
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) TakeNames(attribute.g());
      }
    }
  }

  absl::Status Add(onnx::NodeProto node, int depth, Nodes& nodes) {
    HONE_RETURN_IF_ERROR(CheckNodeCount(++visited_));
    HONE_RETURN_IF_ERROR(CheckNesting(depth));
    const auto function =
        functions_.find(SignatureOf(node.domain(), node.op_type(), NewerFields(node, kOverloadOfNode)));
    if (function != functions_.end()) return AddCall(node, *function->second, depth, nodes);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) HONE_RETURN_IF_ERROR(InlineInto(*attribute.mutable_g(), depth + 1));
    }
    *nodes.Add() = std::move(node);
    return absl::OkStatus();
  }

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

  void Rename(std::string& name, Binding& binding) {
    if (!binding.names.contains(name)) binding.names[name] = NewName(binding.prefix + name);
    name = binding.names.at(name);
  }

  void Bind(onnx::GraphProto& body, Binding& binding) {
    for (auto* list : {body.mutable_input(), body.mutable_output(), body.mutable_value_info()}) {
      for (onnx::ValueInfoProto& info : *list) Rename(*info.mutable_name(), binding);
    }
    for (onnx::TensorProto& tensor : *body.mutable_initializer()) Rename(*tensor.mutable_name(), binding);
    for (onnx::SparseTensorProto& tensor : *body.mutable_sparse_initializer())
      Rename(*tensor.mutable_values()->mutable_name(), binding);
    for (onnx::NodeProto& node : *body.mutable_node()) Bind(node, binding);
  }

  void Bind(onnx::NodeProto& node, Binding& binding) {
    if (!node.name().empty()) node.set_name(binding.prefix + node.name());
    for (auto* names : {node.mutable_input(), node.mutable_output()}) {
      for (std::string& name : *names) Rename(name, binding);
    }
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> written;
    written.Swap(node.mutable_attribute());
    for (onnx::AttributeProto& attribute : written) {
      const std::string& reference = attribute.ref_attr_name();
      if (attribute.has_g()) Bind(*attribute.mutable_g(), binding);
      if (!reference.empty() && !binding.attributes.contains(reference)) continue;
      (*node.add_attribute() = reference.empty() ? attribute : binding.attributes.at(reference))
          .set_name(attribute.name());
    }
  }

  absl::Status AddCall(const onnx::NodeProto& call, const onnx::FunctionProto& function, int depth, Nodes& nodes) {
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size())
      return Invalid("node '", Printable(call.name()), "' has more inputs or outputs than its function");
    Binding binding = {.prefix = (call.name().empty() ? function.name() : call.name()) + "/"};
    HONE_ASSIGN_OR_RETURN(binding.attributes, AttributesOf(call, function));
    for (int i = 0; i < function.input_size(); ++i)
      binding.names[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    for (int i = 0; i < call.output_size(); ++i) {
      if (call.output(i).empty() || binding.names.emplace(function.output(i), call.output(i)).second) continue;
      onnx::NodeProto& copy = *nodes.Add();  // The output is an input, or another output.
      copy.set_op_type("Identity");
      copy.add_input(binding.names.at(function.output(i)));
      copy.add_output(call.output(i));
    }
    for (onnx::NodeProto node : function.node()) {
      Bind(node, binding);
      bytes_left_ -= static_cast<int64_t>(node.ByteSizeLong());
      if (bytes_left_ < 0) return Invalid("the model's functions are too large once each call is written out");
      HONE_RETURN_IF_ERROR(Add(std::move(node), depth + 1, nodes));
    }
    return absl::OkStatus();
  }

  std::map<Signature, const onnx::FunctionProto*> functions_;
  std::set<std::string> names_;
  int64_t bytes_left_;
  int64_t visited_ = 0;
  int64_t renamed_ = 0;
};

}  // namespace

absl::Status InlineFunctions(onnx::ModelProto& model) {
  if (model.functions().empty()) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(Inliner(model).InlineInto(*model.mutable_graph(), /*depth=*/0));
  // A function's opsets must mean what the model's do, but the model need not name them all.
  for (const onnx::FunctionProto& function : model.functions())
    model.mutable_opset_import()->MergeFrom(function.opset_import());
  return absl::OkStatus();
}

}  // namespace hone
