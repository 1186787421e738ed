// The report's entries for the parts of a model.
#pragma once

#include "src/quantize/quantize.h"

namespace hone::quantize {

// Sets the layers, the attention and the float nodes, and what a search has found if there was one.
void Summarize(const Graph& graph, const Parts& parts, const RoundingOptions& options, const Mix& mix,
               const SearchResult* search, QuantizedModel& result);

}  // namespace hone::quantize
