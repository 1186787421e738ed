// CPUs with two kinds of core. Results are filed under one name, so all must come from the fast kind.
#pragma once

#include <filesystem>
#include <set>

#include "src/base/status.h"

namespace hone {

// The logical CPUs that belong to efficiency cores. `devices` is for tests.
std::set<int> EfficiencyCpus(const std::filesystem::path& devices = "/sys/devices");

// Takes those out of the calling thread's CPU mask, and so out of that of all that it starts. Fails, and changes
// nothing, if fewer than `threads` CPUs would be left.
absl::Status KeepOffCpus(const std::set<int>& efficiency_cpus, int threads);

// The threads that suit a model which has the process to itself: one for each core in its CPU mask, however many
// hardware threads that has, and within its CPU quota. Efficiency cores count only if it has no others.
int UsableCores(const std::filesystem::path& devices = "/sys/devices");

}  // namespace hone
