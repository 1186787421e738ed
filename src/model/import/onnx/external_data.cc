#include "src/model/import/onnx/external_data.h"

#include <algorithm>
#include <array>
#include <set>

#include "src/base/text.h"
#include "src/model/import/onnx/file.h"

namespace hone {

namespace fs = std::filesystem;

bool StaysInFolder(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  return !normal.empty() && !normal.is_absolute() && *normal.begin() != ".." &&
         path.native().find('\0') == std::string::npos;
}

absl::StatusOr<fs::path> FindExternalData(const fs::path& model, const fs::path& location) {
  const std::string what = absl::StrCat("its external data, '", Printable(location.string()), "', ");
  if (!StaysInFolder(location)) return Invalid(what, "must be a file in the model's folder");
  std::error_code error;
  const std::array<fs::path, 2> folders = {fs::canonical(fs::absolute(model, error).parent_path(), error),
                                           fs::canonical(model, error).parent_path()};
  for (const fs::path& folder : folders) {
    const fs::path real = fs::canonical(folder / location.lexically_normal(), error);
    if (folder.empty() || error) continue;
    if (std::ranges::none_of(folders,
                             [&](const fs::path& home) { return StaysInFolder(real.lexically_relative(home)); }))
      return Invalid(what, "is a link that leads out of the model's folder. Put the file itself there");
    if (fs::is_regular_file(real, error)) return real;
  }
  return absl::NotFoundError(
      absl::StrCat(what, "is missing. The model keeps its weights there; put that file beside the model"));
}

// It walks all messages, so that no place for a tensor can be forgotten.
std::vector<std::string> ExternalDataLocations(const onnx::ModelProto& model) {
  using google::protobuf::FieldDescriptor;
  std::set<std::string> locations;
  for (std::vector<const google::protobuf::Message*> waiting = {&model}; !waiting.empty();) {
    const google::protobuf::Message& message = *waiting.back();
    waiting.pop_back();
    if (message.GetDescriptor() == onnx::TensorProto::descriptor()) {
      for (const onnx::StringStringEntryProto& entry : static_cast<const onnx::TensorProto&>(message).external_data()) {
        if (entry.key() == "location") locations.insert(fs::path(entry.value()).lexically_normal());
      }
      continue;
    }
    const google::protobuf::Reflection& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
      if (!field->is_repeated()) waiting.push_back(&reflection.GetMessage(message, field));
      for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
        waiting.push_back(&reflection.GetRepeatedMessage(message, field, i));
    }
  }
  return {locations.begin(), locations.end()};
}

std::vector<std::string> ExternalDataLocations(const std::string& model_bytes) {
  onnx::ModelProto model;
  return ParseOnnxFile(model_bytes, model).ok() ? ExternalDataLocations(model) : std::vector<std::string>();
}

}  // namespace hone
