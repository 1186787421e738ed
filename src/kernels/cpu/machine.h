// This machine, and what can be run and timed on it.
#pragma once

#include "hone/v1/trial.pb.h"
#include "src/kernels/target/target.h"

namespace hone {

v1::Machine DescribeThisMachine();

absl::Status CheckHostRuns(const Target& target);
absl::Status CheckThreadsFit(int threads);

}  // namespace hone
