// What timing under load needs of a model.
#pragma once

#include "hone/v1/capacity.pb.h"
#include "tuner/models/model_timing.h"

namespace hone {

inline constexpr int64_t kLargestLoadBatch = 256;

struct LoadOutline {
  v1::ModelStructure structure;  // Its usual sizes are those that `hone build` plans for, which sees no samples.
  v1::LoadSizes sizes;
  std::optional<std::string> notice;
};

// Fails as OutlineModel does.
absl::StatusOr<LoadOutline> OutlineForLoad(ImportedModel model);

}  // namespace hone
