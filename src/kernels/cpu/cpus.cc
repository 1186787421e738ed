#include "src/kernels/cpu/cpus.h"

#include <algorithm>
#include <array>
#include <functional>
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
                        bit(runtime::kAvx512Vnni, {"avx512vnni"}) | bit(runtime::kAvx512Vbmi, {"avx512vbmi"}) |
                        bit(runtime::kTiles, {"amx-tile", "amx-int8"}));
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
    // What clouds call them.
    for (const auto& [alias, name] : {std::pair("graviton2", "neoverse-n1"),
                                      {"graviton3", "neoverse-v1"},
                                      {"graviton3e", "neoverse-v1"},
                                      {"graviton4", "neoverse-v2"},
                                      {"axion", "neoverse-v2"},
                                      {"altra", "neoverse-n1"},
                                      {"naples", "znver1"},
                                      {"rome", "znver2"},
                                      {"milan", "znver3"},
                                      {"genoa", "znver4"},
                                      {"bergamo", "znver4"},
                                      {"turin", "znver5"}})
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

// The first CPU, of LLVM's name for this one and a few typical ones, for which `fits` holds.
Target FirstLikeThisCpu(const std::function<bool(const Target&)>& fits) {
  const std::array<std::string, 10> names = {llvm::sys::getHostCPUName().str(),
                                             "sapphirerapids",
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
    if (known != KnownCpus().end() && fits(known->second)) return known->second;
  }
  return PortableTarget(HostArchitecture());
}

bool SameInstructions(const Target& a, const Target& b) { return a.isa == b.isa && a.features == b.features; }

}  // namespace

Target MeasuringTarget() {
  const Target found = AsRunHere(MakeTarget("", HostArchitecture(), runtime::hone_cpu_features() | runtime::kTiles));
  return FirstLikeThisCpu([&](const Target& known) { return SameInstructions(known, found); });
}

Target NativeTarget() {
  const Target measuring = MeasuringTarget();
  const auto own = KnownCpus().find(llvm::sys::getHostCPUName().str());
  const bool only_lacks_tiles = own != KnownCpus().end() && SameInstructions(WithoutTiles(own->second), measuring);
  return only_lacks_tiles ? own->second : measuring;
}

std::optional<std::string> DescribeBorrowedName(const std::string& llvm_name) {
  const std::string used = NativeTarget().name;
  const auto own = KnownCpus().find(llvm_name);
  const bool is_known = own != KnownCpus().end() && !own->second.name.starts_with("generic");
  if (is_known && own->second.name == used) return std::nullopt;
  return absl::StrCat(is_known ? absl::StrCat("this CPU has other instructions than LLVM's ", llvm_name)
                               : "LLVM does not know this CPU",
                      ", so its results are filed under ", used,
                      ", whose instructions it has. If you also tune on such a CPU, keep the two logs apart with --db");
}

std::optional<std::string> DescribeBorrowedName() { return DescribeBorrowedName(llvm::sys::getHostCPUName().str()); }

Target AsMeasuredOn(const Target& target, const std::string& measuring_cpu) {
  const absl::StatusOr<Target> machine = TargetNamed(measuring_cpu);
  return machine.ok() && machine->has(runtime::kTiles) ? target : WithoutTiles(target);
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

std::vector<std::string> CpuNames() {
  std::vector<std::string> names = {"native"};
  for (const auto& [name, target] : KnownCpus()) names.push_back(name);
  return names;
}

const Isa* IsaOfTarget(const std::string& name, const std::string& measuring_cpu) {
  const absl::StatusOr<Target> target = TargetNamed(name);
  return target.ok() ? AsMeasuredOn(*target, measuring_cpu).isa : nullptr;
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

}  // namespace hone
