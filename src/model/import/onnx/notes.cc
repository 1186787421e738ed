#include "src/model/import/onnx/notes.h"

#include <algorithm>
#include <set>

#include "onnx/onnx.pb.h"
#include "src/base/check.h"

namespace hone {
namespace {

using ValueInfos = google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>;

void MergeByName(const ValueInfos& notes, ValueInfos& ports) {
  for (onnx::ValueInfoProto& port : ports) {
    const auto note = std::ranges::find(notes, port.name(), &onnx::ValueInfoProto::name);
    if (note != notes.end()) port.MergeFrom(*note);
  }
}

}  // namespace

std::string NotesOf(const onnx::ModelProto& model) {
  onnx::ModelProto notes;
  *notes.mutable_metadata_props() = model.metadata_props();
  if (model.has_doc_string()) notes.set_doc_string(model.doc_string());
  if (model.has_domain()) notes.set_domain(model.domain());
  if (model.has_model_version()) notes.set_model_version(model.model_version());
  if (model.graph().has_doc_string()) notes.mutable_graph()->set_doc_string(model.graph().doc_string());
  if (!model.graph().name().empty()) notes.mutable_graph()->set_name(model.graph().name());
  onnx::GraphProto& graph = *notes.mutable_graph();
  // A graph's properties are newer than our schema.
  graph.mutable_unknown_fields()->MergeFrom(model.graph().unknown_fields());
  *graph.mutable_input() = model.graph().input();
  *graph.mutable_output() = model.graph().output();
  for (ValueInfos* ports : {graph.mutable_input(), graph.mutable_output()}) {
    for (onnx::ValueInfoProto& port : *ports) port.clear_type();
  }
  return notes.SerializeAsString();
}

std::string WithNotes(const std::string& file, const std::string& notes) {
  onnx::ModelProto model;
  onnx::ModelProto added;
  HONE_CHECK(model.ParseFromString(file) && added.ParseFromString(notes));
  MergeByName(added.graph().input(), *model.mutable_graph()->mutable_input());
  MergeByName(added.graph().output(), *model.mutable_graph()->mutable_output());
  added.mutable_graph()->clear_input();
  added.mutable_graph()->clear_output();
  model.MergeFrom(added);
  return model.SerializeAsString();
}

ModelMetadata MetadataOf(const onnx::ModelProto& model) {
  const onnx::GraphProto& graph = model.graph();
  ModelMetadata metadata = {model.producer_name(), graph.name(), model.domain(), model.doc_string(),
                            graph.doc_string()};
  if (model.has_model_version()) metadata.version = model.model_version();
  for (const auto& entry : model.metadata_props()) metadata.custom_metadata_map[entry.key()] = entry.value();
  // Earlier files had to list all their weights as inputs.
  constexpr int64_t kFirstWithOverrides = 4;
  std::set<std::string> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) inputs.insert(input.name());
  const auto is_input = [&](const onnx::TensorProto& weights) { return inputs.contains(weights.name()); };
  metadata.has_overridable_weights =
      model.ir_version() >= kFirstWithOverrides && std::ranges::any_of(graph.initializer(), is_input);
  return metadata;
}

}  // namespace hone
