#include "cli/driver/run.h"

#include <cmath>

#include "absl/strings/str_join.h"
#include "cli/driver/arrays.h"
#include "src/base/files.h"
#include "src/model/passes/passes.h"
#include "src/model/reference/reference.h"

namespace hone::driver {
namespace {

// The reference reads the file again, at the inputs' own sizes, so that it rests on nothing that a range does.
absl::StatusOr<std::vector<Array>> InterpretAtOwnSizes(const ModelWithInputs& loaded, const RunOptions& run) {
  Graph graph = loaded.model.graph();
  if (std::ssize(loaded.sizes) > (loaded.model.sized.room_axis() < 0 ? 0 : 1)) {
    ImportOptions options = {.sizes = {.signature = run.model.sizes.signature}};
    for (size_t i = 0; i < loaded.inputs.size(); ++i) {
      std::vector<AxisSizes>& shape = options.sizes.shapes[graph.inputs[i].name];
      for (const int64_t size : loaded.inputs[i].shape()) shape.push_back({{size, size}});
    }
    HONE_ASSIGN_OR_RETURN(const ImportedModel fixed, ImportModelFile(run.model.path, options));
    graph = fixed.graph();
  }
  HONE_ASSIGN_OR_RETURN(const Graph canonical, Canonicalize(std::move(graph), /*activations=*/DType::kUInt8));
  return Interpret(canonical, loaded.inputs, IntList(canonical.sizes.axes.size()), {.seed = run.seed});
}

absl::StatusOr<std::vector<Array>> Compute(const ModelWithInputs& loaded, const RunOptions& options,
                                           const Callbacks& callbacks) {
  if (options.reference) return InterpretAtOwnSizes(loaded, options);
  HONE_ASSIGN_OR_RETURN(LoadedModel model, CompileAndLoad(loaded.model, options.compile, callbacks));
  model.set_seed(options.seed);
  return model.Run(loaded.inputs);
}

absl::Status WriteOutputs(const std::filesystem::path& folder, std::vector<RunOutput>& outputs) {
  std::vector<std::string> contents(outputs.size());
  std::vector<OutputFile> files;
  for (size_t i = 0; i < outputs.size(); ++i) {
    contents[i] = WriteNpy(outputs[i].values);
    files.push_back({.path = folder / absl::StrCat("output_", i, ".npy"), .pieces = {contents[i]}});
    outputs[i].file = files.back().path;
  }
  return WriteFiles(files);
}

Difference Compare(const Array& got, const Array& expected, const Tolerance& tolerance) {
  const bool is_float = IsFloatingPoint(got.dtype());
  // A long double holds every int64.
  const auto at = [&](const Array& array, int64_t i) -> long double {
    return is_float ? static_cast<long double>(array.DoubleAt(i)) : array.IntAt(i);
  };
  Difference difference;
  for (int64_t i = 0; i < got.size(); ++i) {
    const long double own = at(got, i);
    const long double wanted = at(expected, i);
    if (own == wanted || (std::isnan(own) && std::isnan(wanted))) continue;
    const bool is_finite = std::isfinite(own) && std::isfinite(wanted);
    const double distance =
        is_finite ? static_cast<double>(std::abs(own - wanted)) : std::numeric_limits<double>::infinity();
    difference.largest = std::max(difference.largest, distance);
    if (!is_finite || distance > tolerance.absolute + (is_float ? tolerance.relative * std::abs(wanted) : 0))
      ++difference.mismatches;
  }
  return difference;
}

absl::Status CompareOutputs(const GivenArrays& given, const Graph& graph, const Tolerance& tolerance,
                            std::vector<RunOutput>& outputs) {
  const std::vector<std::string> names = NamesOf(graph.outputs);
  HONE_ASSIGN_OR_RETURN(const std::vector<const GivenArray*> matched, given.Match(graph.outputs, "--expect", "output"));
  if (std::ranges::count(matched, nullptr) == std::ssize(matched))
    return Invalid("--expect has no array for any of the outputs, which are '", absl::StrJoin(names, "', '"), "'");
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (matched[i] == nullptr) continue;
    const auto& [description, array] = matched[i]->contents;
    if (!array || array->type() != outputs[i].values.type())
      return Invalid(matched[i]->place, " holds ", description, ", but output '", names[i], "' is ",
                     ToString(outputs[i].values.type()));
    outputs[i].difference = Compare(outputs[i].values, *array, tolerance);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<RunOutput>> Run(const RunOptions& options, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const GivenArrays expected, ReadArrays(options.expected));
  HONE_ASSIGN_OR_RETURN(const ModelWithInputs loaded, LoadModelWithInputs(options.model, options.inputs, callbacks));
  HONE_ASSIGN_OR_RETURN(const std::vector<Array> results, Compute(loaded, options, callbacks));

  const Graph& graph = loaded.model.graph();
  std::vector<RunOutput> outputs(results.size());
  for (size_t i = 0; i < results.size(); ++i) outputs[i] = {.name = graph.outputs[i].name, .values = results[i]};
  if (options.output_dir) HONE_RETURN_IF_ERROR(WriteOutputs(*options.output_dir, outputs));
  if (!options.expected.empty()) HONE_RETURN_IF_ERROR(CompareOutputs(expected, graph, options.tolerance, outputs));
  return outputs;
}

}  // namespace hone::driver
