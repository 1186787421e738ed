#include "cli/driver/local_runner.h"

#include "src/kernels/codegen/module.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/cpu/machine.h"

namespace hone::driver {

absl::StatusOr<std::vector<Target>> ResolveMeasurableCpus(const std::string& cpus, int threads) {
  HONE_ASSIGN_OR_RETURN(std::vector<Target> targets, ResolveCpus(cpus));
  for (Target& target : targets) {
    HONE_RETURN_IF_ERROR(CheckHostRuns(target));
    target = AsMeasuredOn(target, MeasuringTarget().name);
  }
  HONE_RETURN_IF_ERROR(CheckThreadsFit(threads));
  return targets;
}

v1::Machine LocalRunner::Machine() const { return DescribeThisMachine(); }
std::string LocalRunner::LlvmVersion() const { return hone::LlvmVersion(); }
const Isa* LocalRunner::IsaOf(const std::string& target, const std::string& measured_on) const {
  return IsaOfTarget(target, measured_on);
}

}  // namespace hone::driver
