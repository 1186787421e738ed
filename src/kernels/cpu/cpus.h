// CPU names.
#pragma once

#include <vector>

#include <optional>

#include "src/kernels/target/target.h"

namespace hone {

// Takes LLVM's names and some of the clouds' in any letter case, "native", "generic" (this architecture's baseline),
// and TVM's "llvm -mcpu=NAME". A misspelt name gets a suggestion.
absl::StatusOr<Target> ResolveCpu(absl::string_view name);

// The target whose Target::name this is, on any host: for names in logs, lock files and requests.
absl::StatusOr<Target> TargetNamed(const std::string& name);

// All that ResolveCpu takes, but for TVM's spelling.
std::vector<std::string> CpuNames();

// The target as far as a machine of that CPU can time it: without its tiles, unless that has them too.
Target AsMeasuredOn(const Target& target, const std::string& measuring_cpu);
// The ISA of that, or null if there is no such target.
const Isa* IsaOfTarget(const std::string& name, const std::string& measuring_cpu);

// A list with commas between the names. Repeats are dropped.
absl::StatusOr<std::vector<Target>> ResolveCpus(absl::string_view names);

// The CPU that this machine's timings hold for. It goes by features where a virtual machine's CPU name promises more or
// less than it has, and by whether the operating system grants tile data.
Target MeasuringTarget();
// What "native" means: the same, but that a CPU which is refused its tiles keeps its name, and so its records.
Target NativeTarget();
// A notice, if that name is another CPU's. The argument is what LLVM calls this one.
std::optional<std::string> DescribeBorrowedName();
std::optional<std::string> DescribeBorrowedName(const std::string& llvm_name);

}  // namespace hone
