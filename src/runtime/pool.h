// The thread pool that comes with a built library. The tuner times threaded kernels on the same one.
#pragma once

#include <stdint.h>

namespace hone::runtime {

inline constexpr int kMaxThreads = 256;

using Job = void (*)(void* argument, int index);
// Calls job(argument, i) once for each i in [0, count), in any order or at once, and returns when all have returned.
using ParallelFor = void (*)(void* context, Job job, void* argument, int count);

struct Pool;

extern "C" {

// The caller counts as one of `threads`. There are never more than the process's CPU mask and CPU quota allow. Null if
// out of memory. In a forked child a pool has no threads, and still works.
Pool* hone_pool_create(int threads);
void hone_pool_destroy(Pool* pool);
// A ParallelFor whose context is a Pool. Calls that find the pool busy or null do their jobs on the calling thread.
void hone_pool_parallel_for(void* pool, Job job, void* argument, int count);
// A ParallelFor without threads.
void hone_serial_for(void* unused, Job job, void* argument, int count);
}

}  // namespace hone::runtime
