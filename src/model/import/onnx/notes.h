// What an ONNX file says about its model, apart from what that computes: properties such as class names, descriptions
// and a version. Programs read them, so a quantized file must keep them.
#pragma once

#include <string>

#include "src/model/import/import.h"

namespace onnx {
class ModelProto;
}

namespace hone {

// A serialized ModelProto that has only those fields.
std::string NotesOf(const onnx::ModelProto& model);

// REQUIRES: the file is sound, and the notes are from NotesOf or empty.
std::string WithNotes(const std::string& file, const std::string& notes);

ModelMetadata MetadataOf(const onnx::ModelProto& model);

}  // namespace hone
