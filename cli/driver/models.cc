#include "cli/driver/models.h"

#include "cli/driver/arrays.h"
#include "src/base/text.h"

namespace hone::driver {
namespace {

std::string DescribeInput(const SizedModel& model, size_t index) {
  const TensorType& type = model.graph().type(model.graph().inputs[index].tensor);
  return absl::StrCat(Name(type.dtype), " ", ToString(model.ShapeOfInput(index)));
}

absl::Status CheckAllGiven(const SizedModel& model, const std::vector<const GivenArray*>& matched,
                           const GivenArrays& given) {
  const int64_t missing = std::ranges::count(matched, nullptr);
  if (missing == 0) return absl::OkStatus();
  const std::vector<Port>& inputs = model.graph().inputs;
  std::string list;
  for (size_t i = 0; i < inputs.size(); ++i)
    absl::StrAppend(&list, "\n  '", inputs[i].name, "': ", DescribeInput(model, i),
                    matched[i] == nullptr ? " (missing)" : "");
  for (size_t i = 0; i < given.arrays.size(); ++i) {
    if (std::ranges::count(matched, &given.arrays[i]) == 0)
      absl::StrAppend(&list, "\nNo input is called as ", given.arrays[i].place, ".");
  }
  return Invalid("the model has ", Count(std::ssize(inputs), "input"), ", and --input gives ",
                 std::ssize(inputs) - missing, ". Give one array for each, by name or in this order:", list);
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

std::vector<std::string> NamesOf(const std::vector<Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), [](const Port& port) { return Printable(port.name); });
  return names;
}

absl::StatusOr<std::vector<Array>> InputsFrom(const GivenArrays& given, const SizedModel& model) {
  HONE_ASSIGN_OR_RETURN(const std::vector<const GivenArray*> matched,
                        given.Match(model.graph().inputs, "--input", "input"));
  HONE_RETURN_IF_ERROR(CheckAllGiven(model, matched, given));
  std::vector<Array> inputs;
  for (size_t i = 0; i < matched.size(); ++i) {
    const auto& [description, array] = matched[i]->contents;
    if (!array || !Fits(*array, model, i)) {
      return Invalid(matched[i]->place, " holds ", description, ", but input '", model.graph().inputs[i].name, "' is ",
                     DescribeInput(model, i), ". Convert the array, or give the model another size with --shape");
    }
    inputs.push_back(*array);
  }
  return inputs;
}

absl::StatusOr<ModelWithInputs> LoadModelWithInputs(const ModelFile& file, const std::vector<std::string>& arguments,
                                                    const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const GivenArrays given, ReadArrays(arguments));
  ImportOptions options = {.sizes = file.sizes, .array_names = given.names};
  for (const auto& [place, contents] : given.arrays)
    options.array_shapes.push_back(contents.array ? contents.array->shape() : Shape());
  ModelWithInputs loaded;
  HONE_ASSIGN_OR_RETURN(loaded.model, LoadModel(file.path, options, callbacks));
  HONE_RETURN_IF_ERROR(CheckAllSupported(loaded.model.graph()));
  HONE_ASSIGN_OR_RETURN(loaded.inputs, InputsFrom(given, loaded.model.sized));
  std::vector<Shape> shapes(loaded.inputs.size());
  std::ranges::transform(loaded.inputs, shapes.begin(), &Array::shape);
  HONE_ASSIGN_OR_RETURN(loaded.sizes, loaded.model.sized.SizesOfInputs(shapes));
  return loaded;
}

}  // namespace hone::driver
