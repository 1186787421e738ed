#include "worker/cores.h"

#include <sched.h>

#include <algorithm>
#include <fstream>

#include "src/base/process.h"
#include "src/base/text.h"

namespace hone {
namespace {

struct Core {
  int id;   // The same for every process on the host.
  int cpu;  // One of its logical CPUs that this process may use.
};

std::vector<Core> UsableCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
  std::vector<Core> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    // hwloc would hide the siblings that lie outside this process's cgroup.
    Core core = {cpu, cpu};
    std::ifstream(absl::StrCat("/sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list")) >> core.id;
    if (std::ranges::count(cores, core.id, &Core::id) == 0) cores.push_back(core);
  }
  return cores;
}

}  // namespace

absl::StatusOr<CoreClaim> ClaimCores(int count) {
  const std::vector<Core> cores = UsableCores();
  CoreClaim claim;
  cpu_set_t mask;
  CPU_ZERO(&mask);
  // From the last, because the first takes most interrupts.
  for (auto core = cores.rbegin(); core != cores.rend() && std::ssize(claim.cpus) < count; ++core) {
    FileDescriptor lock = TryHostLock(absl::StrCat("hone-core-", core->id));
    if (!lock.valid()) continue;
    claim.locks.push_back(std::move(lock));
    claim.cpus.push_back(core->cpu);
    CPU_SET(core->cpu, &mask);
  }
  if (std::ssize(claim.cpus) < count) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this worker needs ", Count(count, "core"), ", and of the ", cores.size(),
                     " that it may use, other workers leave ", claim.cpus.size(),
                     ". Stop one, lower --threads, or give --no-pin to share cores at the price of noisy times"));
  }
  if (sched_setaffinity(0, sizeof mask, &mask) != 0) return ErrnoError("cannot pin the worker to its cores");
  return claim;
}

}  // namespace hone
