// Learns how a model depends on its open axes, by importing it at several sizes; see graph/sized_graph.h.
#pragma once

#include "src/model/import/session.h"

namespace hone {

// Imports the model with a size for each open axis. With OpenValues it is a sample of a range, and else a fixed model.
using ImportAt = std::function<absl::StatusOr<Graph>(const IntList& point, OpenValues* open)>;

// The result has no `input_axes` yet.
absl::StatusOr<SizedModel> SampleModel(const std::vector<OpenAxis>& axes, const ImportAt& import_at);

}  // namespace hone
