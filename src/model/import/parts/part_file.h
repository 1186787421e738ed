// Writes some of a model's nodes as a model of their own.
#pragma once

#include "src/model/import/parts/flow.h"
#include "src/model/import/parts/survey.h"

namespace hone {

using KnownValues = std::map<int, ValueFacts>;

struct PartFile {
  onnx::ModelProto model;
  GivenSizes sizes;
};

// `nodes` include the floating ones. Its inputs are the known values that they read and do not make.
PartFile WritePart(const OnnxFlow& flow, const std::vector<int>& nodes, const std::vector<int>& outputs,
                   const KnownValues& known);

}  // namespace hone
