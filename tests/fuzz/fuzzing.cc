#include "tests/fuzz/fuzzing.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>

#include "src/compiler/library/library.h"
#include "src/kernels/cpu/cpus.h"
#include "src/model/passes/passes.h"
#include "src/model/reference/reference.h"
#include "tuner/models/tunable.h"

namespace hone::fuzz {
namespace {

void RunReference(const Graph& imported, const std::string& noise, DType activations) {
  std::vector<Array> inputs;
  for (const Port& input : imported.inputs) {
    std::string values(imported.type(input.tensor).bytes().known_value(), '\0');
    for (size_t i = 0; i < values.size(); ++i) values[i] = noise[i % noise.size()];
    inputs.push_back(Array::FromBytes(imported.type(input.tensor), values));
  }
  const absl::StatusOr<Graph> graph = Canonicalize(imported, activations);
  if (!graph.ok()) return;
  // An index or a size in the noise may be out of range.
  const absl::Status ran = Interpret(*graph, inputs, /*sizes=*/{}, {.most_turns = 3}).status();
  if (!absl::IsInvalidArgument(ran)) RequireOk(ran, "the reference runs what was imported");
}

}  // namespace

void Require(bool holds, absl::string_view promise) {
  if (holds) return;
  std::cerr << "broken promise: " << promise << '\n';
  std::abort();
}

void RequireOk(const absl::Status& status, absl::string_view promise) {
  Require(status.ok(), absl::StrCat(promise, ": ", status.message()));
}

int64_t EdgyNumber(int64_t old, uint64_t dice) {
  constexpr std::array<int64_t, 12> kEnds = {127,       255,        65535,     1 << 20,          1 << 30,   INT32_MAX,
                                             INT32_MIN, UINT32_MAX, INT64_MAX, int64_t{1} << 62, INT64_MIN, 0x7FC00000};
  const uint64_t pick = dice / 4;
  switch (dice % 4) {
    case 0: return kEnds[pick % kEnds.size()];
    case 1: return static_cast<int64_t>(static_cast<uint64_t>(old) + pick % 5 - 2);
    case 2: return static_cast<int64_t>(pick % 7) - 2;
    default: return static_cast<int64_t>(pick % 70);
  }
}

bool IsSmall(const Graph& graph) {
  constexpr int64_t kElements = 2048;
  const auto has_wide_window = [](const Node& node) {
    const auto* pool = node.As<op::Pool>();
    return pool != nullptr && pool->window[0].kernel * pool->window[1].kernel > kElements;
  };
  return std::ranges::all_of(graph.tensors,
                             [](const Tensor& tensor) { return tensor.type.elements().most() <= kElements; }) &&
         std::ranges::none_of(graph.nodes, has_wide_window);
}

Target TargetFor(const std::string& bytes) {
  constexpr std::array<const char*, 4> kCpus = {"cascadelake", "neoverse-v1", "haswell", "sapphirerapids"};
  return *TargetNamed(kCpus[bytes.size() % kCpus.size()]);
}

void TryModel(const std::string& bytes) {
  ImportOptions options = WithOpenAxes();
  options.with_parts = true;
  const absl::StatusOr<ImportedModel> model = ImportModel(bytes, "/nonexistent/model", options);
  if (!model.ok()) return;
  const Target target = TargetFor(bytes);
  if (const absl::StatusOr<TunableModel> tunable = FindTunableTasks(*model, "model", target.activations());
      tunable.ok()) {
    for (const TaskUses& uses : tunable->tasks) RequireOk(ParseKey(uses.key).status(), "a model's tasks are valid");
  }
  if (!IsSmall(model->graph()) || !CheckAllSupported(model->graph()).ok()) return;
  if (PlanBuild(model->sized, ScheduleBook(), {.targets = {target}}).ok() && model->sized.axes.empty())
    RunReference(model->graph(), bytes, target.activations());
}

}  // namespace hone::fuzz
