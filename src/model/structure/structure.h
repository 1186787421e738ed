// What a worker is told of a model: its operators and shapes, and of its weights only a few figures for each tensor.
#pragma once

#include "hone/v1/structure.pb.h"
#include "src/model/graph/sized_model.h"

namespace hone {

inline constexpr int64_t kMaxStructureBytes = 8 << 20;

// Of a model as it was imported. Fails if it has unsupported nodes, or is too large to send.
absl::StatusOr<v1::ModelStructure> DescribeStructure(const SizedModel& imported, int64_t file_bytes);

// The same model with made-up values. Each origin's name is its number. The structure may come from anywhere.
absl::StatusOr<SizedModel> MakeUpModel(const v1::ModelStructure& structure);

}  // namespace hone
