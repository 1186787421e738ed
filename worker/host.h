// What a worker finds out about its own machine.
#pragma once

#include "hone/v1/farm.pb.h"
#include "src/kernels/target/target.h"
#include "worker/trial/trial_process.h"

namespace hone {

// Fills in the machine, the versions and the targets with their peaks.
absl::StatusOr<v1::Worker> DescribeHost(const std::vector<Target>& targets, TrialProcess& process);

// The fixed trial whose times show how noisy the machine is, and what they say.
v1::TrialRequest ProbeRequest(const Target& target);
v1::Probe SummarizeProbe(const v1::TrialResult& result);

}  // namespace hone
