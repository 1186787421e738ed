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

std::vector<fs::path> ExternalDataLocations(const std::string& model_bytes) {
  onnx::ModelProto model;
  if (!ParseOnnxFile(model_bytes, model).ok()) return {};
  std::set<fs::path> locations;
  const auto add = [&](const onnx::TensorProto& tensor) {
    for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location") locations.insert(fs::path(entry.value()).lexically_normal());
    }
  };
  for (const onnx::TensorProto& tensor : model.graph().initializer()) add(tensor);
  for (const onnx::NodeProto& node : model.graph().node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) add(attribute.t());
  }
  return {locations.begin(), locations.end()};
}

}  // namespace hone
