// Prints the answer of `hone capacity`.
#pragma once

#include "cli/commands.h"
#include "hone/v1/farm.pb.h"
#include "src/records/capacity.h"

namespace hone::cli {

struct CapacityReport {
  std::string model;  // As the build commands name it.
  v1::CapacityQuestion question;
  std::vector<CpuCapacity> searches;
  std::optional<int64_t> job;
};

// It fails, after it has printed what there is, if no machine has a row.
absl::Status PrintCapacityReport(const CapacityReport& report, const Flags& flags);

// REQUIRES: the job has ended.
absl::Status ShowCapacityJob(const v1::Job& job, const Flags& flags);

}  // namespace hone::cli
