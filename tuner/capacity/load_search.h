// Searches instances, threads and batch for the most inferences a second within a bound on the latency.
#pragma once

#include "src/records/capacity.h"

namespace hone {

inline constexpr int kMostLoadTimes = 25;

struct LoadSpace {
  int cores = 1;
  std::vector<int64_t> batches = {1};  // In rising order.
  double latency_us = 0;               // 0 is no bound.
};

struct NextLoad {
  v1::LoadSetting setting;
  bool thorough = false;
};

// What to time after `times`, or nothing once the search is over. It keeps no state, so that a search can go on from a
// log. The leader is timed again at the end, and for longer, since the best of many short timings is likely to be
// lucky.
std::optional<NextLoad> ChooseNextLoad(const LoadSpace& space, std::span<const v1::LoadTime> times);

}  // namespace hone
