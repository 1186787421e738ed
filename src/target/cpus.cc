#include "src/target/cpus.h"

#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"
#include "src/base/text.h"

namespace hone {
namespace {

Target X86Target(const std::string& name) {
  llvm::SmallVector<llvm::StringRef> listed;
  llvm::X86::getFeaturesForCPU(name, listed);
  llvm::StringMap<bool> present;  // The list leaves out some features that others imply.
  for (const llvm::StringRef feature : listed) {
    present[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, true, present);
  }
  const auto bit = [&](runtime::Feature feature, std::initializer_list<llvm::StringRef> needs) {
    return std::ranges::all_of(needs, [&](llvm::StringRef need) { return present.lookup(need); }) ? uint32_t{feature}
                                                                                                  : 0;
  };
  return MakeTarget(name, Architecture::kX86,
                    bit(runtime::kAvx2, {"avx2", "fma"}) | bit(runtime::kAvxVnni, {"avxvnni"}) |
                        bit(runtime::kAvx512, {"avx512f", "avx512bw", "avx512dq", "avx512vl"}) |
                        bit(runtime::kAvx512Vnni, {"avx512vnni"}) | bit(runtime::kAvx512Vbmi, {"avx512vbmi"}));
}

const std::map<std::string, Target>& KnownCpus() {
  static const auto& cpus = *[] {
    auto* all = new std::map<std::string, Target>;
    llvm::SmallVector<llvm::StringRef> names;
    llvm::X86::fillValidCPUArchList(names, /*Only64Bit=*/true);
    for (const llvm::StringRef name : names) (*all)[name.str()] = X86Target(name.str());
    for (const llvm::AArch64::CpuInfo& cpu : llvm::AArch64::CpuInfos) {
      const auto bit = [&](runtime::Feature feature, size_t extension) {
        return cpu.getImpliedExtensions().test(extension) ? uint32_t{feature} : 0;
      };
      (*all)[cpu.Name.str()] =
          MakeTarget(cpu.Name.str(), Architecture::kArm,
                     bit(runtime::kDotProd, llvm::AArch64::AEK_DOTPROD) | bit(runtime::kI8mm, llvm::AArch64::AEK_I8MM));
    }
    for (const llvm::AArch64::Alias& alias : llvm::AArch64::CpuAliases)
      (*all)[alias.AltName.str()] = (*all)[alias.Name.str()];
    (*all)["generic"] = (*all)["x86-64"] = PortableTarget(Architecture::kX86);
    (*all)["generic-aarch64"] = PortableTarget(Architecture::kArm);
    // Older spellings must share their CPU's records.
    for (const auto& [alias, name] : {std::pair("core-avx2", "haswell"), {"skx", "skylake-avx512"}})
      (*all)[alias] = all->at(name);
    return all;
  }();
  return cpus;
}

std::string NameInTvmTarget(absl::string_view text) {
  for (absl::string_view word : absl::StrSplit(text, ' ')) {
    if (absl::ConsumePrefix(&word, "-mcpu=") || absl::ConsumePrefix(&word, "--mcpu=")) return std::string(word);
  }
  return absl::StrContains(text, "aarch64") ? "generic-aarch64" : "generic";
}

}  // namespace

Target NativeTarget() {
  Target found = MakeTarget("", HostArchitecture(), runtime::hone_cpu_features());
  const std::array<std::string, 9> names = {llvm::sys::getHostCPUName().str(),
                                            "icelake-server",
                                            "cascadelake",
                                            "alderlake",
                                            "cannonlake",
                                            "skylake-avx512",
                                            "haswell",
                                            "neoverse-v1",
                                            "neoverse-n1"};
  for (const std::string& name : names) {
    const auto known = KnownCpus().find(name);
    if (known != KnownCpus().end() && known->second.isa == found.isa && known->second.features == found.features)
      return known->second;
  }
  return PortableTarget(HostArchitecture());
}

absl::StatusOr<Target> ResolveCpu(absl::string_view name) {
  std::string wanted = absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
  if (wanted == "llvm" || absl::StartsWith(wanted, "llvm ")) wanted = NameInTvmTarget(wanted);
  if (wanted == "native") return NativeTarget();
  if (wanted == "generic") return PortableTarget(HostArchitecture());
  return TargetNamed(wanted);
}

absl::StatusOr<Target> TargetNamed(const std::string& name) {
  if (const auto known = KnownCpus().find(name); known != KnownCpus().end()) return known->second;
  const auto distance = [&](const auto& cpu) { return llvm::StringRef(name).substr(0, 64).edit_distance(cpu.first); };
  const auto nearest = std::ranges::min_element(KnownCpus(), {}, distance);
  return Invalid("unknown CPU '", Printable(name), "'. ",
                 distance(*nearest) <= 3 ? "Did you mean '" + nearest->first + "'? " : "",
                 "Give native, generic, or one of LLVM's names, such as haswell, cascadelake, znver4 or neoverse-n1");
}

const Isa* IsaOfTarget(const std::string& name) {
  const absl::StatusOr<Target> target = TargetNamed(name);
  return target.ok() ? target->isa : nullptr;
}

absl::StatusOr<std::vector<Target>> ResolveCpus(absl::string_view names) {
  std::vector<Target> targets;
  for (const absl::string_view name : absl::StrSplit(names, ',')) {
    if (!targets.empty() && absl::StartsWith(name, "+")) continue;  // The rest of TVM's -mattr=+a,+b.
    HONE_ASSIGN_OR_RETURN(const Target target, ResolveCpu(name));
    if (std::ranges::count(targets, target.name, &Target::name) == 0) targets.push_back(target);
  }
  return targets;
}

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

v1::Machine DescribeThisMachine() {
  v1::Machine machine;
  machine.set_cpu(NativeTarget().name);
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

}  // namespace hone
