// Makes one ONNX file with open axes of the files that were written for the samples of a range.
#pragma once

#include "src/model/graph/sized_model.h"

namespace hone::quantize {

// `write` gives the file for one of the region's samples. They may differ only in small integer constants, which become
// arithmetic on the inputs' shapes. REQUIRES: the model has one region.
absl::StatusOr<std::string> WriteOpenFile(const SizedModel& model,
                                          const std::function<absl::StatusOr<std::string>(const Graph&)>& write);

}  // namespace hone::quantize
