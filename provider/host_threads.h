// Runs a library on the threads of onnxruntime's session.
#pragma once

#include <atomic>
#include <functional>

#include "provider/ort.h"
#include "src/runtime/pool.h"

namespace hone::provider {

class HostThreads {
 public:
  // It must not throw.
  using Work = std::function<void(runtime::ParallelFor parallel_for, void* context)>;

  // Any number of threads may call it at once.
  void Run(OrtKernelContext* context, const Work& work);

 private:
  // The most jobs that a layer has had. A run borrows so many threads, and a library that needs none wakes none.
  std::atomic<int> most_jobs_ = 1;
};

}  // namespace hone::provider
