#include "src/driver/models.h"

#include "src/base/files.h"
#include "src/base/text.h"
#include "src/import/npy.h"

namespace hone::driver {
namespace {

constexpr int64_t kMaxNpyHeaderBytes = 1 << 20;

absl::StatusOr<NpyContents> ReadArray(const std::string& path) {
  HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxTensorBytes + kMaxNpyHeaderBytes));
  absl::StatusOr<NpyContents> file = ParseNpy(bytes);
  if (!file.ok()) return WithContext(file.status(), path);
  return file;
}

std::string DescribeInput(const SizedModel& model, size_t index) {
  const TensorType& type = model.graph().type(model.graph().inputs[index].tensor);
  return absl::StrCat(Name(type.dtype), " ", ToText(model.ShapeOfInput(index), model.AxisNames()));
}

absl::Status CheckCount(const SizedModel& model, size_t given) {
  const std::vector<Port>& inputs = model.graph().inputs;
  if (given == inputs.size()) return absl::OkStatus();
  std::string list;
  for (size_t i = 0; i < inputs.size(); ++i)
    absl::StrAppend(&list, "\n  '", inputs[i].name, "': ", DescribeInput(model, i));
  return Invalid("the model has ", Count(std::ssize(inputs), "input"), ", and --input gives ", given,
                 ". Give one .npy file for each, in this order:", list);
}

bool Fits(const Array& array, const SizedModel& model, size_t index) {
  const SizeList wanted = model.ShapeOfInput(index);
  const auto allows = [](const Size& own, int64_t size) { return !own.known() || own == size; };
  return array.dtype() == model.graph().type(model.graph().inputs[index].tensor).dtype &&
         std::equal(wanted.begin(), wanted.end(), array.shape().begin(), array.shape().end(), allows);
}

}  // namespace

absl::StatusOr<ImportedModel> LoadModel(const std::string& path, const ImportOptions& options,
                                        const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(ImportedModel model, ImportModelFile(path, options));
  for (const std::string& notice : model.notices) callbacks.notice(notice);
  return model;
}

absl::StatusOr<ImportedModel> LoadModel(const ModelFile& file, const Callbacks& callbacks) {
  return LoadModel(file.path, {.sizes = file.sizes}, callbacks);
}

absl::StatusOr<ModelWithInputs> LoadModelWithInputs(const ModelFile& file, const std::vector<std::string>& paths,
                                                    const Callbacks& callbacks) {
  std::vector<NpyContents> arrays;
  ImportOptions options = {.sizes = file.sizes};
  for (const std::string& path : paths) {
    HONE_ASSIGN_OR_RETURN(NpyContents contents, ReadArray(path));
    options.array_shapes.push_back(contents.array ? contents.array->shape() : Shape());
    arrays.push_back(std::move(contents));
  }
  ModelWithInputs loaded;
  HONE_ASSIGN_OR_RETURN(loaded.model, LoadModel(file.path, options, callbacks));
  HONE_RETURN_IF_ERROR(CheckAllSupported(loaded.model.graph()));
  const SizedModel& sized = loaded.model.sized;
  HONE_RETURN_IF_ERROR(CheckCount(sized, paths.size()));
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::optional<Array>& array = arrays[i].array;
    if (!array || !Fits(*array, sized, i)) {
      return Invalid(paths[i], " holds ", arrays[i].description, ", but input '", sized.graph().inputs[i].name, "' is ",
                     DescribeInput(sized, i), ". Convert the array, or give the model another size with --shape");
    }
    loaded.inputs.push_back(*array);
  }
  HONE_ASSIGN_OR_RETURN(loaded.sizes, sized.SizesOfInputs(options.array_shapes));
  return loaded;
}

}  // namespace hone::driver
