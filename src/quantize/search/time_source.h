// Where the search gets the times of tasks: a log, and a machine or a farm that adds to it.
#pragma once

#include <functional>

#include "absl/time/time.h"
#include "src/kernels/task/extract.h"
#include "src/records/book/lookup.h"

namespace hone::quantize {

struct MissingTimes {
  std::string precision;    // That most of the model has.
  const std::string& file;  // An ONNX model that has these tasks, at these sizes.
  const GivenSizes& sizes;
  Target target;
  std::vector<TaskUses> tasks;
  absl::Time deadline;
};

// The default one knows no times, and takes none.
struct TimeSource {
  std::vector<Target> targets;
  int threads = 1;
  std::function<absl::StatusOr<ScheduleBook>()> read = [] { return ScheduleBook(); };
  // It may leave tasks untimed.
  std::function<absl::Status(const MissingTimes&)> measure = [](const MissingTimes&) { return absl::OkStatus(); };
};

}  // namespace hone::quantize
