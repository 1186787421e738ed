// What hone makes of a model, without compiling it.
#pragma once

#include "cli/driver/models.h"
#include "src/kernels/target/target.h"
#include "src/kernels/task/extract.h"

namespace hone::driver {

struct InspectOptions {
  ModelFile model;
  std::string cpus = "native";  // The first decides whether inner activations are signed.
};

struct Inspection {
  std::string format;
  std::string sha256;
  Target target;
  SizedModel sized;  // After all passes.
  // Its region for the usual sizes. Its origins say which nodes are float, untuned or unsupported.
  Graph graph;
  std::vector<TaskUses> tasks;
  int64_t macs = 0;       // At those sizes.
  int64_t task_macs = 0;  // Of all uses of all tasks, which differs only under open axes.
  // If it has unsupported nodes, what hone runs of it inside onnxruntime. The tasks are then those of these parts.
  ImportedParts parts;
};

absl::StatusOr<Inspection> Inspect(const InspectOptions& options, const Callbacks& callbacks);

}  // namespace hone::driver
