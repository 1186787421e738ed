#include "provider/host_threads.h"

#include "src/runtime/borrowed_pool.h"

namespace hone::provider {
namespace {

void OnThreadsOfHost(void* context, runtime::Job job, void* argument, int count) {
  std::pair jobs(job, argument);
  const auto run_one = [](void* all, size_t index) {
    const auto& [each, shared] = *static_cast<decltype(jobs)*>(all);
    each(shared, static_cast<int>(index));
  };
  const Ort::Status status(
      Ort::GetApi().KernelContext_ParallelFor(static_cast<OrtKernelContext*>(context), run_one, count, 0, &jobs));
  for (int index = 0; index < count && !status.IsOK(); ++index) job(argument, index);
}

// Passes the jobs on, and counts them.
struct Counting {
  runtime::ParallelFor parallel_for;
  void* context;
  std::atomic<int>& most_jobs;

  static void ParallelFor(void* self, runtime::Job job, void* argument, int count) {
    const Counting& counting = *static_cast<Counting*>(self);
    if (count > counting.most_jobs.load(std::memory_order_relaxed)) counting.most_jobs = count;
    counting.parallel_for(counting.context, job, argument, count);
  }
};

}  // namespace

// Asking onnxruntime for each layer takes longer than hone's own pool, and moves a thread's rows from core to core.
void HostThreads::Run(OrtKernelContext* context, const Work& work) {
  auto run_on = [&](runtime::ParallelFor parallel_for, void* threads) {
    Counting counting = {parallel_for, threads, most_jobs_};
    work(Counting::ParallelFor, &counting);
  };
  const int threads = most_jobs_;
  if (threads == 1) return run_on(OnThreadsOfHost, context);
  const auto in_pool = [](void* run, runtime::Pool* pool) {
    (*static_cast<decltype(run_on)*>(run))(runtime::hone_pool_parallel_for, pool);
  };
  runtime::hone_with_borrowed_pool(OnThreadsOfHost, context, threads, in_pool, &run_on);
}

}  // namespace hone::provider
