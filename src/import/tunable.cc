#include "src/import/tunable.h"

#include "src/base/text.h"
#include "src/passes/passes.h"

namespace hone {

absl::StatusOr<TunableModel> FindTunableTasks(const ImportedModel& model, const std::string& path, DType activations) {
  TunableModel tunable = {Printable(std::filesystem::path(path).filename().string()), model.sha256};
  for (const Port& input : model.graph.inputs)
    absl::StrAppend(&tunable.inputs, tunable.inputs.empty() ? "" : " ", ToString(model.graph.type(input.tensor).shape));
  HONE_ASSIGN_OR_RETURN(const Graph graph, Optimize(model.graph, activations));
  tunable.tasks = ExtractTasks(graph);
  const absl::Status supported = CheckAllSupported(graph);
  if (tunable.tasks.empty()) {
    const bool has_float =
        std::ranges::any_of(graph.origins, [](const Origin& origin) { return !origin.float_reason.empty(); });
    return Invalid(path, ": there is no quantized conv, depthwise or dense layer to tune. ",
                   !supported.ok() ? std::string(supported.message())
                   : has_float     ? absl::StrCat("The model is float, so quantize it first:\n  hone quantize ",
                                                  ShellPath(path), " --data SAMPLES --output ",
                                                  ShellPath(std::filesystem::path(path).stem().string() + "_int8.onnx"))
                                   : "`hone build` works without tuning");
  }
  if (!supported.ok())
    tunable.notice = absl::StrCat(path, ": tuning the tasks whose shapes are known, but ", supported.message());
  return tunable;
}

}  // namespace hone
