// What to do about a poor result of flags that fix the precision.
#pragma once

#include "src/quantize/quantize.h"

namespace hone::quantize {

// Nothing unless an output is far from the float model's. It then quantizes the model again without those flags, so
// that its advice is what has worked.
absl::StatusOr<std::optional<std::string>> AdviseOnNoise(const SizedModel& imported, const QuantizedModel& result,
                                                         const Options& options);

}  // namespace hone::quantize
