#include "src/driver/run.h"

#include "src/base/files.h"
#include "src/import/npy.h"
#include "src/passes/passes.h"
#include "src/reference/reference.h"

namespace hone::driver {
namespace {

// The reference reads the file again, at the inputs' own sizes, so that it rests on nothing that a range does.
absl::StatusOr<std::vector<Array>> InterpretAtOwnSizes(const ModelWithInputs& loaded, const std::string& path) {
  Graph graph = loaded.model.graph();
  if (!loaded.sizes.empty()) {
    ImportOptions options;
    for (size_t i = 0; i < loaded.inputs.size(); ++i) {
      std::vector<AxisSizes>& shape = options.sizes.shapes[graph.inputs[i].name];
      for (const int64_t size : loaded.inputs[i].shape()) shape.push_back({{size, size}});
    }
    HONE_ASSIGN_OR_RETURN(const ImportedModel fixed, ImportModelFile(path, options));
    graph = fixed.graph();
  }
  HONE_ASSIGN_OR_RETURN(const Graph canonical, Canonicalize(std::move(graph), /*activations=*/DType::kUInt8));
  return Interpret(canonical, loaded.inputs);
}

absl::StatusOr<std::vector<Array>> Compute(const ModelWithInputs& loaded, const RunOptions& options,
                                           const Callbacks& callbacks) {
  if (options.reference) return InterpretAtOwnSizes(loaded, options.model.path);
  HONE_ASSIGN_OR_RETURN(LoadedModel model, CompileAndLoad(loaded.model, options.compile, callbacks));
  return model.Run(loaded.inputs);
}

absl::Status WriteOutputs(const std::vector<RunOutput>& outputs) {
  std::vector<std::string> contents(outputs.size());
  std::vector<OutputFile> files;
  for (size_t i = 0; i < outputs.size(); ++i) {
    contents[i] = WriteNpy(outputs[i].values);
    files.push_back({.path = outputs[i].file, .contents = contents[i]});
  }
  return WriteFiles(files);
}

}  // namespace

absl::StatusOr<std::vector<RunOutput>> Run(const RunOptions& options, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const ModelWithInputs loaded, LoadModelWithInputs(options.model, options.inputs, callbacks));
  HONE_ASSIGN_OR_RETURN(const std::vector<Array> results, Compute(loaded, options, callbacks));

  const std::filesystem::path folder = options.output_dir;
  std::vector<RunOutput> outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string file = folder / absl::StrCat("output_", i, ".npy");
    outputs.push_back({.name = loaded.model.graph().outputs[i].name, .file = file, .values = results[i]});
  }
  HONE_RETURN_IF_ERROR(WriteOutputs(outputs));
  return outputs;
}

}  // namespace hone::driver
