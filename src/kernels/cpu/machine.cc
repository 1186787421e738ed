#include "src/kernels/cpu/machine.h"

#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

#include <array>

#include "absl/strings/ascii.h"
#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/runtime/linux/cpu_quota.h"

namespace hone {

v1::Machine DescribeThisMachine() {
  v1::Machine machine;
  machine.set_cpu(MeasuringTarget().name);
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  machine.set_host(Printable(host.data()));

  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return machine;
  if (hwloc_topology_load(topology) == 0) {
    const auto cache_bytes = [&](hwloc_obj_type_t level) {
      const hwloc_obj* cache = hwloc_get_obj_by_type(topology, level, 0);
      return cache == nullptr ? 0 : static_cast<int64_t>(cache->attr->cache.size);
    };
    machine.set_cores(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE));
    machine.set_l1_bytes(cache_bytes(HWLOC_OBJ_L1CACHE));
    machine.set_l2_bytes(cache_bytes(HWLOC_OBJ_L2CACHE));
    machine.set_l3_bytes(cache_bytes(HWLOC_OBJ_L3CACHE));
    hwloc_obj* package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
    const char* brand = package == nullptr ? nullptr : hwloc_obj_get_info_by_name(package, "CPUModel");
    if (brand != nullptr) machine.set_brand(Printable(absl::StripAsciiWhitespace(brand)));
  }
  hwloc_topology_destroy(topology);
  return machine;
}

absl::Status CheckHostRuns(const Target& target) {
  if (HostRuns(target)) return absl::OkStatus();
  return Invalid("this machine (", NativeTarget().name, ") cannot run code for ", target.name, ", which needs ",
                 WithoutTiles(target).isa->name,
                 ". Run this command on a machine that has it; `hone build` works for any CPU");
}

absl::Status CheckThreadsFit(int threads) {
  if (const int quota = runtime::hone_cpu_quota(""); quota > 0 && threads > quota)
    return Invalid("--threads ", threads, " cannot be timed under this container's quota of ", Count(quota, "CPU"));
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || threads <= CPU_COUNT(&allowed)) return absl::OkStatus();
  return Invalid("--threads ", threads, " cannot be timed on the ", Count(CPU_COUNT(&allowed), "CPU"),
                 " that this process may use");
}

}  // namespace hone
