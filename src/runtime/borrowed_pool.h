// A pool whose threads are someone else's. Their owner is asked for them once for a whole run, and not for each layer.
// It is for Linux alone, where a thread needs nothing of its own to sleep on.
#pragma once

#include "src/runtime/pool.h"

namespace hone::runtime {

extern "C" {

// Calls `work` once, on one of the threads that `lend` runs jobs on. Until it returns, the others serve the pool. It
// does not wait for any that `lend` lacks, or starts late.
void hone_with_borrowed_pool(ParallelFor lend, void* lender, int threads, void (*work)(void* argument, Pool* pool),
                             void* argument);
}

}  // namespace hone::runtime
