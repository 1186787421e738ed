// What tuning needs of a model.
#pragma once

#include "src/kernels/task/extract.h"
#include "src/model/import/import.h"

namespace hone {

struct TunableModel {
  std::string name;
  std::string sha256;
  std::string inputs;  // Their shapes.
  std::vector<TaskUses> tasks;
  std::optional<std::string> notice;
};

// Those of the parts that the provider runs, if the model has any, and else its own.
absl::StatusOr<std::vector<TaskUses>> TasksOf(const ImportedModel& model, DType activations);

// It may have no task. `path` is for messages and the name.
absl::StatusOr<TunableModel> ListTasks(const ImportedModel& model, const std::string& path, DType activations);

// The same, but it fails, with the remedy, if there is nothing to tune.
absl::StatusOr<TunableModel> FindTunableTasks(const ImportedModel& model, const std::string& path, DType activations);

}  // namespace hone
