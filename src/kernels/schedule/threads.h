// How many threads share a task's kernel, in a trial and in a built model alike.
#pragma once

#include "src/kernels/task/task.h"

namespace hone {

// Waking a thread and moving its data take about as long as this much work.
inline int64_t MacsWorthAThread(const Task& task) {
  return task.op() == Task::DEPTHWISE ? 40'000 : task.op() == Task::DENSE ? 100'000 : 400'000;
}

// For work that is `shares` times what is worth a thread. The caller offers each thread its part and collects it, one
// after another, which costs about a tenth of a share each. So n threads take shares / n + n / 10, which is least at
// sqrt(10 * shares). Sizes have no roots, and these lines touch that curve at 40, 160 and 640 shares.
inline Size ThreadsWorthWaking(const Size& shares, int64_t most) {
  Size threads = shares;
  for (const int64_t start : {10, 20, 40}) {
    if (most > start) threads = Lesser(threads, start + FloorDivide(shares, start * 2 / 5));
  }
  return KeptBetween(threads, 1, most);
}

// How many of `threads` are worth waking for this task.
inline int UsefulThreads(const Task& task, int threads) {
  return static_cast<int>(ThreadsWorthWaking(Macs(task) / MacsWorthAThread(task), threads).known_value());
}

}  // namespace hone
