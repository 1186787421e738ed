// Which neighbouring tasks run as one kernel, band by band; src/kernels/schedule/bands.h has how.
#pragma once

#include "src/compiler/choices/task_calls.h"

namespace hone {

// Joins calls into chains, and gives their members plans with thin units. The register tiles stay as they were tuned.
void FuseByRows(const Graph& graph, const Isa& isa, int threads, std::map<const Node*, TaskCall>& calls);

}  // namespace hone
