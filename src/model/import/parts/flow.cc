#include "src/model/import/parts/flow.h"

#include <ranges>

#include "src/base/text.h"

namespace hone {

absl::StatusOr<OnnxFlow> OnnxFlow::Of(const onnx::ModelProto& model, bool shares_constants) {
  OnnxFlow flow;
  flow.model_ = &model;
  flow.shares_constants_ = shares_constants;
  HONE_ASSIGN_OR_RETURN(flow.listing_, ListOnnxGraph(model.graph()));
  const OnnxListing& file = flow.listing_;
  const FileReader names = {.name = [&](int value) { return Printable(flow.name(value)); }};
  HONE_ASSIGN_OR_RETURN(flow.order_, SortNodes(file.nodes, file.main, names));
  flow.makers_.assign(file.values.size(), -1);
  flow.readers_.resize(file.values.size());
  flow.outputs_ = {file.main.outputs.begin(), file.main.outputs.end()};
  for (const int node : flow.order_) {
    for (const int value : file.nodes[node].inputs) {
      if (value >= 0) flow.readers_[value].insert(node);
    }
    for (const int value : file.nodes[node].outputs) {
      if (value >= 0) flow.makers_[value] = node;
    }
  }
  flow.Anchor({});
  return flow;
}

bool OnnxFlow::is_initializer(int value) const {
  return listing_.values[value].initializer != nullptr || listing_.values[value].sparse_initializer != nullptr;
}

// Each part that reads a floating node gets a copy, and copies of a random one would disagree.
bool OnnxFlow::MayFloat(int number) const {
  const std::string& type = proto(number).op_type();
  const bool is_random =
      type.starts_with("Random") || type == "Bernoulli" || type == "Multinomial" || type == "Dropout";
  const std::vector<int>& outputs = node(number).outputs;
  if (is_random || !listing_.operators[number].bodies.empty() || outputs.empty()) return false;
  if (std::ranges::any_of(outputs, [&](int value) { return is_output(value); })) return false;
  if (sources(number).empty() && shares_constants_) return true;
  const bool has_one_reader = outputs.size() == 1 && outputs[0] >= 0 && readers(outputs[0]).size() == 1;
  return has_one_reader && (sources(number).empty() || IsDequantize(proto(number)));
}

void OnnxFlow::Anchor(const std::set<int>& nodes) {
  floats_.assign(listing_.nodes.size(), false);
  sources_.assign(listing_.nodes.size(), {});
  for (const int number : order_) {
    for (const int value : node(number).inputs) {
      if (value < 0 || is_initializer(value)) continue;
      if (floats(maker(value))) {
        sources_[number].insert(sources(maker(value)).begin(), sources(maker(value)).end());
      } else {
        sources_[number].insert(value);
      }
    }
    floats_[number] = !nodes.contains(number) && MayFloat(number);
  }
}

std::vector<int> OnnxFlow::WithFloating(std::set<int> nodes) const {
  for (const int number : std::views::reverse(order_)) {
    if (!nodes.contains(number)) continue;
    for (const int value : node(number).inputs) {
      if (value >= 0 && floats(maker(value))) nodes.insert(maker(value));
    }
  }
  std::vector<int> ordered = order_;
  std::erase_if(ordered, [&](int number) { return !nodes.contains(number); });
  return ordered;
}

void DuplicateDequantizing(onnx::GraphProto& graph) {
  std::map<std::string, int> makers;
  for (int place = 0; place < graph.node_size(); ++place) {
    const onnx::NodeProto& node = graph.node(place);
    if (IsDequantize(node) && node.output_size() == 1) makers[node.output(0)] = place;
  }
  std::map<std::string, int> first_readers;
  for (int place = 0, count = graph.node_size(); place < count; ++place) {
    for (std::string& input : *graph.mutable_node(place)->mutable_input()) {
      if (!makers.contains(input) || first_readers.emplace(input, place).first->second == place) continue;
      onnx::NodeProto copy = graph.node(makers.at(input));
      absl::StrAppend(&input, "/hone_copy_", graph.node_size());
      copy.set_output(0, input);
      *graph.add_node() = std::move(copy);
    }
  }
}

}  // namespace hone
