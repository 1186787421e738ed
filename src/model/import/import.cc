#include "src/model/import/import.h"

#include "src/base/files.h"
#include "src/base/text.h"
#include "src/model/import/other_formats.h"
#include "src/model/import/parts/split.h"
#include "src/model/import/session.h"

namespace hone {

namespace {

absl::StatusOr<ImportedModel> ImportRegion(const Importer& importer, InputSizes& sizes) {
  ImportSession session(sizes);
  HONE_RETURN_IF_ERROR(importer.add_to(session));
  return session.Finish();
}

// Each combination of the axes' listed sizes, as the place of each in its list. The first is all zeros.
absl::StatusOr<std::vector<IntList>> ListRegions(const std::vector<OpenAxis>& axes) {
  std::vector<IntList> regions = {{}};
  for (const OpenAxis& axis : axes) {
    if (regions.size() * axis.sizes.size() > kMaxRegions)
      return SizesError("the lists of sizes have more than ", kMaxRegions,
                        " combinations; use a range, or shorter lists");
    for (const IntList& places : std::exchange(regions, {})) {
      for (int64_t place = 0; place < std::ssize(axis.sizes); ++place) regions.emplace_back(places).push_back(place);
    }
  }
  return regions;
}

absl::Status CheckHasOneInterface(const Graph& first, const Graph& other) {
  for (size_t i = 0; i < other.outputs.size(); ++i) {
    if (other.type(other.outputs[i].tensor).rank() == first.type(first.outputs[i].tensor).rank()) continue;
    return SizesError("output '", other.outputs[i].name,
                      "' has more axes at some of the sizes than at others. Build a library for each");
  }
  if (StateBytes(other) == StateBytes(first)) return absl::OkStatus();
  return SizesError("the model's state grows with an open axis. Build a library for each size");
}

// The first import has found the axes. Only lists of sizes need more.
absl::Status AddOtherRegions(const Importer& importer, const ImportOptions& options, SizedModel& model) {
  HONE_ASSIGN_OR_RETURN(const std::vector<IntList> regions, ListRegions(model.axes));
  for (const IntList& places : std::span(regions).subspan(1)) {
    InputSizes sizes(options, places);
    const absl::StatusOr<ImportedModel> region = ImportRegion(importer, sizes);
    HONE_RETURN_IF_ERROR(WithContext(region.ok() ? CheckAllSupported(region->graph()) : region.status(),
                                     "with " + sizes.DescribeRegion()));
    HONE_RETURN_IF_ERROR(CheckHasOneInterface(model.graph(), region->graph()));
    model.regions.push_back(region->graph());
  }
  return absl::OkStatus();
}

absl::Status TakeTypicalSizes(const GivenSizes& given, ImportedModel& model) {
  std::vector<ArrayName> names;
  for (const auto& [name, shape] : given.typical) names.push_back({name, /*from_archive=*/true});
  std::vector<std::string> inputs;
  std::vector<Shape> shapes;
  for (const Port& input : model.graph().inputs) {
    ReplaceAlias(names, input.alias, inputs.emplace_back(Printable(input.name)));
    const std::optional<size_t> array = FindArray(names, inputs);
    if (!array) return Invalid("it has no array for input '", inputs.back(), "'");
    shapes.push_back(given.typical[*array].second);
  }
  HONE_ASSIGN_OR_RETURN(const IntList sizes, model.sized.SizesOfInputs(shapes));
  model.sized.ChooseUsualSizes(sizes);
  model.has_typical_sizes = !sizes.empty();
  if (model.has_typical_sizes)
    model.notices.push_back(
        absl::StrCat("timing at ", DescribeSizes(model.sized.axes, sizes), ", the median of the samples"));
  return absl::OkStatus();
}

// A file that cannot be split, and a part that cannot be imported, are left to onnxruntime.
void AddParts(const std::string& bytes, const std::filesystem::path& path, const GivenSizes& sizes,
              ImportedModel& model) {
  const absl::StatusOr<SplitModel> split = SplitOnnx(bytes, path, {.sizes = sizes, .is_as_saved = true});
  if (!split.ok()) return;
  model.parts.all_nodes = split->node_count;
  model.notices.insert(model.notices.end(), split->guesses.begin(), split->guesses.end());
  for (const ModelPart& part : split->parts) {
    absl::StatusOr<ImportedModel> imported = ImportModel(part.file, path, {.sizes = part.sizes});
    if (!imported.ok() || !CheckAllSupported(imported->graph()).ok()) continue;
    model.parts.models.push_back(std::move(imported->sized));
    model.parts.nodes += std::ssize(part.nodes);
  }
}

}  // namespace

absl::Status ChooseUsualSizes(const GivenSizes& given, ImportedModel& model) {
  IntList wanted = model.sized.PreferredSizes();
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (const auto usual = given.usual.find(model.sized.axes[axis].name); usual != given.usual.end())
      wanted[axis] = usual->second;
  }
  model.sized.ChooseUsualSizes(wanted);
  if (given.typical.empty()) return absl::OkStatus();
  return WithContext(TakeTypicalSizes(given, model), "the median sample of --input");
}

absl::StatusOr<ImportedModel> ImportModel(const std::string& bytes, const std::filesystem::path& path,
                                          const ImportOptions& options) {
  const bool tflite = bytes.size() >= 8 && bytes.compare(4, 4, "TFL3") == 0;
  if (!tflite) HONE_RETURN_IF_ERROR(CheckForOtherFormats(bytes));
  if (!tflite && !options.sizes.signature.empty() && !options.allow_other_shapes)
    return Invalid("--signature is for TFLite files, and this is none");
  const absl::StatusOr<Importer> importer = tflite ? OpenTflite(bytes, options.sizes.signature) : OpenOnnx(bytes, path);
  InputSizes sizes(options);
  absl::StatusOr<ImportedModel> first = importer.ok() ? ImportRegion(*importer, sizes) : importer.status();
  if (!first.ok()) HONE_RETURN_IF_ERROR(CheckForTensorFlowGraph(bytes));
  HONE_RETURN_IF_ERROR(sizes.has_lists() ? WithContext(first.status(), "with " + sizes.DescribeRegion())
                                         : first.status());
  ImportedModel model = *std::move(first);

  model.sized.axes = sizes.axes();
  if (CheckAllSupported(model.graph()).ok()) {
    HONE_RETURN_IF_ERROR(AddOtherRegions(*importer, options, model.sized));
  } else {
    for (OpenAxis& axis : model.sized.axes) axis.sizes.resize(1);
    if (options.with_parts && !tflite) AddParts(bytes, path, options.sizes, model);
  }
  HONE_RETURN_IF_ERROR(ChooseUsualSizes(options.sizes, model));
  HONE_RETURN_IF_ERROR(model.sized.AddRoomIfNeeded());
  model.format = tflite ? "TFLite" : "ONNX";
  model.sha256 = Sha256(bytes);
  model.external_files = importer->external_files;
  model.onnx_notes = importer->onnx_notes;
  model.metadata = importer->metadata;
  model.file_bytes += std::ssize(bytes);
  return model;
}

absl::StatusOr<std::string> ReadModelFile(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    return WithContext(RefuseFolder(std::filesystem::exists(path / "saved_model.pb", ignored)), path.string());
  absl::StatusOr<std::string> bytes = ReadFile(path);
  if (!absl::IsInvalidArgument(bytes.status())) return bytes;
  return Invalid(bytes.status().message(), ". Quantize the model, or split it into several");
}

absl::StatusOr<ImportedModel> ImportModelFile(const std::filesystem::path& path, const ImportOptions& options) {
  HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadModelFile(path));
  absl::StatusOr<ImportedModel> model = ImportModel(bytes, path, options);
  if (!model.ok()) return WithContext(model.status(), path.string());
  return model;
}

}  // namespace hone
