#include "tuner/models/tunable.h"

#include "absl/strings/str_join.h"
#include "src/base/text.h"
#include "src/model/passes/passes.h"

namespace hone {

absl::StatusOr<std::vector<TaskUses>> TasksOf(const ImportedModel& model, DType activations) {
  std::vector<SizedModel> optimized;
  const std::vector<SizedModel>& parts = model.parts.models;
  for (const SizedModel& each : parts.empty() ? std::span(&model.sized, 1) : std::span(parts)) {
    HONE_ASSIGN_OR_RETURN(optimized.emplace_back(), OptimizeModel(each, activations));
  }
  return ExtractTasks(optimized);
}

absl::StatusOr<TunableModel> ListTasks(const ImportedModel& model, const std::string& path, DType activations) {
  TunableModel tunable = {Printable(std::filesystem::path(path).filename().string()), model.sha256};
  const SizedModel& sized = model.sized;
  for (size_t input = 0; input < model.graph().inputs.size(); ++input) {
    const SizeList shape = sized.ShapeOfInput(input);
    std::vector<std::string> sizes;
    for (const Size& size : shape)
      sizes.push_back(size.known() ? ToString(size) : SizesText(sized.axes[size.last_symbol()].sizes));
    absl::StrAppend(&tunable.inputs, input == 0 ? "" : " ",
                    shape.empty() ? ToString(shape) : absl::StrJoin(sizes, "x"));
  }
  if (model.has_typical_sizes) absl::StrAppend(&tunable.inputs, " at ", DescribeSizes(sized.axes, sized.usual_sizes));
  HONE_ASSIGN_OR_RETURN(tunable.tasks, TasksOf(model, activations));
  const absl::Status supported = CheckAllSupported(model.graph());
  const bool is_float = std::ranges::all_of(tunable.tasks, [](const TaskUses& uses) { return IsFloat(uses.task); }) &&
                        std::ranges::any_of(tunable.tasks, HasFloatWeights, &TaskUses::task);
  if (!model.parts.models.empty()) {
    tunable.notice = absl::StrCat(path, ": tuning the ", model.parts.nodes, " of ", model.parts.all_nodes,
                                  " nodes that hone runs inside onnxruntime, since ", supported.message());
  } else if (!supported.ok()) {
    tunable.notice = absl::StrCat(path, ": tuning the tasks whose shapes are known, but ", supported.message());
  } else if (is_float) {
    const std::string output = std::filesystem::path(path).stem().string() + "_int8.onnx";
    tunable.notice =
        absl::StrCat(path, ": the model is float. It runs faster if you quantize it first:\n  hone quantize ",
                     ShellPath(path), " --data SAMPLES --output ", ShellPath(output));
  }
  return tunable;
}

absl::StatusOr<TunableModel> FindTunableTasks(const ImportedModel& model, const std::string& path, DType activations) {
  HONE_ASSIGN_OR_RETURN(TunableModel tunable, ListTasks(model, path, activations));
  if (!tunable.tasks.empty()) return tunable;
  const absl::Status supported = CheckAllSupported(model.graph());
  return Invalid(path, ": there is no conv, depthwise or dense layer, and no product, to tune. ",
                 supported.ok() ? "`hone build` works without tuning" : supported.message());
}

}  // namespace hone
