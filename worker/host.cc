#include "worker/host.h"

#include <algorithm>

#include "src/base/statistics.h"
#include "src/kernels/codegen/module.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/cpu/machine.h"
#include "src/kernels/families/defaults.h"
#include "worker/trial/gauge.h"

namespace hone {
namespace {

constexpr int kProbeRounds = 60;

}  // namespace

absl::StatusOr<v1::Worker> DescribeHost(const std::vector<Target>& targets, TrialProcess& process) {
  v1::Worker worker;
  *worker.mutable_machine() = DescribeThisMachine();
  worker.set_llvm_version(LlvmVersion());
  worker.set_generator(kGeneratorVersion);
  for (const Isa& isa : AllIsas()) {
    const Target target = MakeTarget("", isa.architecture, isa.features);
    if (HostRuns(target) && AsRunHere(target).isa == &isa) worker.add_features(isa.name);
  }
  for (const Target& target : targets) {
    HONE_ASSIGN_OR_RETURN(const double peak, process.MeasurePeak(target.name));
    v1::Worker::Target& offered = *worker.add_targets();
    offered.set_cpu(target.name);
    offered.set_peak_macs_per_second(peak);
  }
  return worker;
}

v1::TrialRequest ProbeRequest(const Target& target) {
  v1::TrialRequest request;
  *request.mutable_task() = *ParseKey(kFixedTask);
  *request.add_schedules() = *DefaultSchedule(request.task(), *AsRunHere(target).isa, 1);
  request.set_target(target.name);
  request.set_threads(1);
  request.set_rounds(kProbeRounds);
  return request;
}

v1::Probe SummarizeProbe(const v1::TrialResult& result) {
  v1::Probe probe;
  std::vector<double> samples(result.measurements(0).samples_us().begin(), result.measurements(0).samples_us().end());
  if (samples.empty()) return probe;
  std::ranges::sort(samples);
  probe.set_median_us(Median(samples));
  probe.set_noise((samples[samples.size() * 9 / 10] - samples[samples.size() / 10]) / probe.median_us());
  return probe;
}

}  // namespace hone
