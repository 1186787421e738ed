// What each choice does to the outputs, when all else is float.
#pragma once

#include "src/quantize/search/units.h"
#include "src/quantize/search/workshop.h"

namespace hone::quantize {

// Sets the harm of each unit's usual precision, and of those other offers that could matter.
// REQUIRES: the offers have their costs.
absl::Status MeasureHarm(const Workshop& shop, const Samples& samples, Units& units);

}  // namespace hone::quantize
