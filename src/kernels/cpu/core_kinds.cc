#include "src/kernels/cpu/core_kinds.h"

#include <hwloc.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "src/base/files.h"
#include "src/base/text.h"
#include "src/runtime/linux/cpu_quota.h"
#include "src/runtime/pool.h"

namespace hone {
namespace {

// Cores of one design differ a little too, by their highest clock.
constexpr double kLeastCapacity = 0.8;

std::set<int> ReadCpuList(const std::filesystem::path& path) {
  std::string text;
  if (!(std::ifstream(path) >> text)) return {};
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> listed(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  hwloc_bitmap_list_sscanf(listed.get(), text.c_str());
  std::set<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (hwloc_bitmap_isset(listed.get(), cpu) != 0) cpus.insert(cpu);
  }
  return cpus;
}

}  // namespace

// Linux lists Intel's efficiency cores, and rates each core of other makers.
std::set<int> EfficiencyCpus(const std::filesystem::path& devices) {
  std::set<int> slow = ReadCpuList(devices / "cpu_atom/cpus");
  std::map<int, double> capacities;
  double highest = 0;
  for (const int cpu : ReadCpuList(devices / "system/cpu/online")) {
    std::ifstream file(devices / absl::StrCat("system/cpu/cpu", cpu, "/cpu_capacity"));
    if (double capacity = 0; file >> capacity) {
      capacities[cpu] = capacity;
      highest = std::max(highest, capacity);
    }
  }
  for (const auto& [cpu, capacity] : capacities) {
    if (capacity < kLeastCapacity * highest) slow.insert(cpu);
  }
  return slow;
}

int UsableCores(const std::filesystem::path& devices) {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return 1;
  const std::set<int> slow_cpus = EfficiencyCpus(devices);
  // Each core goes by the first of its CPUs.
  std::set<int> fast;
  std::set<int> slow;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    const std::set<int> siblings =
        ReadCpuList(devices / absl::StrCat("system/cpu/cpu", cpu, "/topology/thread_siblings_list"));
    (slow_cpus.contains(cpu) ? slow : fast).insert(siblings.empty() ? cpu : *siblings.begin());
  }
  const int cores = static_cast<int>(fast.empty() ? slow.size() : fast.size());
  const int quota = runtime::hone_cpu_quota("");
  return std::clamp(cores, 1, quota > 0 ? std::min(quota, runtime::kMaxThreads) : runtime::kMaxThreads);
}

absl::Status KeepOffCpus(const std::set<int>& efficiency_cpus, int threads) {
  cpu_set_t mask;
  if (efficiency_cpus.empty() || sched_getaffinity(0, sizeof mask, &mask) != 0) return absl::OkStatus();
  for (const int cpu : efficiency_cpus) CPU_CLR(cpu, &mask);
  if (CPU_COUNT(&mask) < threads) {
    return absl::FailedPreconditionError(
        absl::StrCat("timing ", Count(threads, "thread"), " takes efficiency cores, since this process may use only ",
                     Count(CPU_COUNT(&mask), "other CPU"),
                     ". Their times do not hold for the other cores; lower --threads, or widen the CPU mask"));
  }
  return sched_setaffinity(0, sizeof mask, &mask) == 0 ? absl::OkStatus()
                                                       : ErrnoError("cannot keep off efficiency cores");
}

}  // namespace hone
