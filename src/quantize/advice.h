// What to try when quantizing has cost a model too much.
#pragma once

#include "src/quantize/quantize.h"

namespace hone::quantize {

// Nothing unless an output's signal-to-noise ratio is poor.
std::optional<std::string> AdviseOnNoise(const QuantizedModel& model, const Options& options);

}  // namespace hone::quantize
