#include "src/model/import/onnx/listing.h"

#include <set>
#include <unordered_map>

#include "src/base/text.h"

namespace hone {
namespace {

class OnnxLister {
 public:
  explicit OnnxLister(OnnxListing& listing) : listing_(listing) {}

  // `captured` gains the values that it reads from outside.
  absl::StatusOr<FileBody> AddGraph(const onnx::GraphProto& graph, std::set<int>& captured) {
    const int first_value = static_cast<int>(listing_.values.size());
    scopes_.emplace_back();
    FileBody body;
    for (const onnx::ValueInfoProto& input : graph.input()) body.inputs.push_back(Declare(input.name()));
    for (const onnx::SparseTensorProto& tensor : graph.sparse_initializer())
      ValueOf(Declare(tensor.values().name())).sparse_initializer = &tensor;
    for (const onnx::TensorProto& tensor : graph.initializer()) ValueOf(Declare(tensor.name())).initializer = &tensor;
    for (const onnx::NodeProto& node : graph.node()) {
      for (const std::string& output : node.output()) Declare(output);
    }
    for (const auto* list : {&graph.value_info(), &graph.output()}) {
      for (const onnx::ValueInfoProto& info : *list) {
        if (scopes_.back().contains(info.name())) ValueOf(Find(info.name())).declared = &info.type().tensor_type();
      }
    }

    std::set<int> read;
    for (const onnx::NodeProto& node : graph.node()) {
      HONE_RETURN_IF_ERROR(AddNode(node));
      body.nodes.push_back(static_cast<int>(listing_.nodes.size() - 1));
      read.insert(listing_.nodes.back().inputs.begin(), listing_.nodes.back().inputs.end());
    }
    for (const onnx::ValueInfoProto& output : graph.output())
      read.insert(body.outputs.emplace_back(Find(output.name())));
    for (const int value : read) {
      ValueOf(value).is_read = true;
      if (value >= 0 && value < first_value) captured.insert(value);
    }
    scopes_.pop_back();
    return body;
  }

 private:
  OnnxListing::Value& ValueOf(int number) { return number < 0 ? nameless_ : listing_.values[number]; }

  int Declare(const std::string& name) {
    if (name.empty()) return -1;
    const auto [entry, is_new] = scopes_.back().emplace(name, static_cast<int>(listing_.values.size()));
    if (is_new) listing_.values.push_back({name});
    return entry->second;
  }

  // A name that nothing gives a value still gets a number, for its reader to report.
  int Find(const std::string& name) {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    return Declare(name);
  }

  absl::Status AddNode(const onnx::NodeProto& file) {
    HONE_RETURN_IF_ERROR(CheckNodeCount(std::ssize(listing_.nodes) + 1));
    FileNode node;
    OnnxListing::Operator op = {&file};
    for (const std::string& name : file.input()) node.inputs.push_back(Find(name));
    for (const std::string& name : file.output()) node.outputs.push_back(Find(name));
    if (!node.inputs.empty() && (file.op_type().starts_with("Cast") || file.op_type() == "IsInf"))
      ValueOf(node.inputs[0]).is_read_as_stored = true;
    std::set<int> captured;
    for (const onnx::AttributeProto& attribute : file.attribute()) {
      if (!attribute.has_g()) continue;
      HONE_RETURN_IF_ERROR(CheckBodyNesting(static_cast<int>(scopes_.size() - 1)));
      HONE_ASSIGN_OR_RETURN(op.bodies[attribute.name()], AddGraph(attribute.g(), captured));
    }
    node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
    node.origin.name = Printable(file.name().empty() && !file.output().empty() ? file.output(0) : file.name());
    node.origin.type =
        Printable(IsDefaultDomain(file.domain()) ? file.op_type() : file.domain() + "." + file.op_type());
    listing_.nodes.push_back(std::move(node));
    listing_.operators.push_back(std::move(op));
    return absl::OkStatus();
  }

  OnnxListing& listing_;
  std::vector<std::unordered_map<std::string, int>> scopes_;  // The innermost is last.
  OnnxListing::Value nameless_;
};

}  // namespace

std::map<int, int> OnnxListing::ReadInOneBranch() const {
  constexpr int kElsewhere = -1;
  std::map<int, int> readers;
  const auto note = [&](std::span<const int> read, int place) {
    for (const int value : read) {
      if (int& known = readers.emplace(value, place).first->second; known != place) known = kElsewhere;
    }
  };
  int branches = 0;
  for (const int node : main.nodes) {
    const Operator& op = operators[node];
    const bool is_if = nodes[node].origin.type == "If";
    note(std::span(nodes[node].inputs).first(is_if ? op.file->input_size() : nodes[node].inputs.size()), kElsewhere);
    if (!is_if) continue;
    for (const auto& [attribute, body] : op.bodies) {
      for (const int inner : body.nodes) note(nodes[inner].inputs, branches);
      note(body.outputs, branches++);
    }
  }
  std::erase_if(readers, [](const auto& entry) { return entry.second == kElsewhere; });
  return readers;
}

bool IsDefaultDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

absl::StatusOr<OnnxListing> ListOnnxGraph(const onnx::GraphProto& graph) {
  OnnxListing listing;
  std::set<int> none;
  HONE_ASSIGN_OR_RETURN(listing.main, OnnxLister(listing).AddGraph(graph, none));
  return listing;
}

}  // namespace hone
