#include "src/model/import/onnx/notes.h"

#include "onnx/onnx_pb.h"
#include "src/base/check.h"

namespace hone {

std::string NotesOf(const onnx::ModelProto& model) {
  onnx::ModelProto notes;
  *notes.mutable_metadata_props() = model.metadata_props();
  if (model.has_doc_string()) notes.set_doc_string(model.doc_string());
  if (model.has_domain()) notes.set_domain(model.domain());
  if (model.has_model_version()) notes.set_model_version(model.model_version());
  if (model.graph().has_doc_string()) notes.mutable_graph()->set_doc_string(model.graph().doc_string());
  if (!model.graph().name().empty()) notes.mutable_graph()->set_name(model.graph().name());
  return notes.SerializeAsString();
}

std::string WithNotes(const std::string& file, const std::string& notes) {
  onnx::ModelProto model;
  HONE_CHECK(model.ParseFromString(file) && model.MergeFromString(notes));
  return model.SerializeAsString();
}

}  // namespace hone
