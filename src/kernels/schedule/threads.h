// How many threads share a task's kernel, in a trial and in a built model alike.
#pragma once

#include <algorithm>

#include "src/kernels/task/task.h"

namespace hone {

// Waking a thread and moving its data take about as long as this much work.
inline int64_t MacsWorthAThread(const Task& task) {
  return task.op() == Task::DEPTHWISE ? 40'000 : task.op() == Task::DENSE ? 100'000 : 400'000;
}

// How many of `threads` are worth waking for this task.
inline int UsefulThreads(const Task& task, int threads) {
  return static_cast<int>(std::clamp<int64_t>(Macs(task) / MacsWorthAThread(task), 1, threads));
}

}  // namespace hone
