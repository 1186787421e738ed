// What a built library says of its inputs, outputs and open axes, in its header and through its functions.
#pragma once

#include "src/model/graph/sized_model.h"

namespace hone {

inline constexpr int kDependsOnData = -2;

struct PortDescription {
  std::string name;
  DType dtype = DType::kFloat32;
  int64_t most_bytes = 0;
  Shape shape;      // -1 where it depends on open axes or on data.
  IntList axes;     // For each of its axes, the open one that it is, kDependsOnData, or -1.
  float scale = 0;  // 0 unless it is quantized with one scale.
  int64_t zero_point = 0;
  std::string alias;
};

struct Description {
  std::vector<OpenAxis> axes;
  std::vector<Cache> caches;
  std::vector<PortDescription> inputs;
  std::vector<PortDescription> outputs;
};

Description DescribeModel(const SizedModel& model);

}  // namespace hone
